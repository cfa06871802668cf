# Untried: this image has never been built. See docs/install.md.
# From the top of the repository: docker build -t tarn -f cmd/tarn/packaging/Dockerfile .

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN make dist && mkdir /unpacked && tar -xzf dist/tarn-*.tar.gz -C /unpacked --strip-components 1

# tarn needs glibc and libstdc++, which this image has.
FROM debian:bookworm-slim
COPY --from=build /unpacked/bin/tarn /usr/local/bin/
COPY --from=build /unpacked/LICENSE /unpacked/NOTICES.txt /usr/share/doc/tarn/
RUN useradd --uid 10001 --user-group --home-dir /var/lib/tarn --shell /usr/sbin/nologin tarn \
 && install -d -o tarn -g tarn -m 0700 /var/lib/tarn
USER 10001:10001
WORKDIR /var/lib/tarn
VOLUME /var/lib/tarn

# This is not a loopback address, so the server starts only with a token or --insecure.
ENV TARN_ADDR=0.0.0.0:8080 TARN_DATA=/var/lib/tarn
EXPOSE 8080
ENTRYPOINT ["tarn"]
CMD ["serve"]
