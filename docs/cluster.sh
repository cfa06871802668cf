#!/usr/bin/env bash
# Runs three tarn nodes, three NATS servers and an S3 store on loopback, in a temporary directory,
# until Ctrl-C. Run it with make cluster. PORT=9000 moves all ports, and NODES=0 starts no tarn.
set -euo pipefail

port=${PORT:-8080}
nodes=${NODES:-3}
# The nodes take the ports from PORT on, NATS six from here, and SeaweedFS the eight after those.
nats_port=$((port + 10))
s3_port=$((port + 16))

fail() {
	echo "$1" >&2
	exit 1
}

((nodes >= 0 && nodes <= 10)) || fail "NODES must be from 0 to 10."
for program in tarn nats-server weed curl; do
	command -v "$program" >/dev/null || fail "$program is not on PATH. make cluster builds the first two, and make tools installs weed, which is SeaweedFS."
done
for used in $(seq "$port" $((port + nodes - 1))) $(seq "$nats_port" $((s3_port + 7))); do
	if (: <"/dev/tcp/127.0.0.1/$used") 2>/dev/null; then
		fail "Port $used is in use. Choose others: PORT=9000 make cluster"
	fi
done

# Nothing that this shell has set up for another server or another store applies here.
unset "${!TARN_@}" "${!AWS_@}"
export AWS_ENDPOINT_URL=http://127.0.0.1:$s3_port AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1
export AWS_EC2_METADATA_DISABLED=true AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null

dir=$(mktemp -d)
cd "$dir"
# The data is thrown away, so nothing needs a clean stop.
clean_up() {
	{
		kill -9 $(jobs -p)
		wait
	} 2>/dev/null || true
	rm -rf "$dir"
}
trap clean_up EXIT
trap 'exit 0' INT TERM

start() {
	local name=$1
	shift
	"$@" >"$name.log" 2>&1 &
	echo "$name has process ID $!"
}

await() {
	local name=$1 tries=0
	shift
	until "$@" >/dev/null 2>&1; do
		if ((++tries > 600)); then
			tail -n 20 "$name.log" >&2
			fail "$name did not start."
		fi
		sleep 0.2
	done
}

log=
routes=$(printf '"nats://127.0.0.1:%d" ' $((nats_port + 3)) $((nats_port + 4)) $((nats_port + 5)))
for n in 0 1 2; do
	cat >"nats-$n.conf" <<CONF
server_name: nats-$n
listen: 127.0.0.1:$((nats_port + n))
jetstream { store_dir: "$dir/nats-$n", sync_interval: always }
cluster { name: tarn, listen: 127.0.0.1:$((nats_port + 3 + n)), routes: [${routes// /,}], no_advertise: true }
accounts {
  SYS { exports: [{service: "\$SYS.REQ.SERVER.PING.JSZ", response_type: stream}] }
  TARN {
    jetstream: enabled
    users: [{user: tarn}]
    imports: [{service: {account: SYS, subject: "\$SYS.REQ.SERVER.PING.JSZ"}}]
  }
}
system_account: SYS
no_auth_user: tarn
CONF
	start "nats-$n" nats-server -c "nats-$n.conf"
	log+=${log:+,}nats://127.0.0.1:$((nats_port + n))
done

echo '{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"test"}],"actions":["Admin","Read","Write","List"]}]}' >s3.json
mkdir s3
ports=()
for flag in {s3,master,volume,filer}.port{,.grpc}; do
	ports+=("-$flag=$((s3_port + ${#ports[@]}))")
done
start s3 env HOME="$dir" weed server -dir=s3 -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=64 -volume.minFreeSpace=0 \
	-s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock "${ports[@]}"
await s3 curl -fsS --noproxy '*' -X PUT --aws-sigv4 aws:amz:us-east-1:s3 --user test:test -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$AWS_ENDPOINT_URL/bucket"

for ((n = 0; n < nodes; n++)); do
	start "tarn-$n" tarn serve --data "tarn-$n" --addr "127.0.0.1:$((port + n))" --memory-gb 1 --log "$log" --lake s3://bucket/tarn
done
for ((n = 0; n < nodes; n++)); do
	await "tarn-$n" curl -fsS --noproxy '*' "127.0.0.1:$((port + n))/ready"
done

echo
echo "Logs and data are in $dir. Another node needs:"
echo
echo "  export AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=us-east-1"
echo "  tarn serve --addr 127.0.0.1:$((port + 9)) --log $log --lake s3://bucket/tarn"
if ((nodes >= 3)); then
	cat <<TRY

Write through any node and read from another. Then kill the one whose tarn_leader is 1.

  curl 127.0.0.1:$port/sql -d 'CREATE TABLE users (id BIGINT PRIMARY KEY, name VARCHAR)'
  curl 127.0.0.1:$((port + 1))/append/users -d '{"id":1,"name":"Ada"}'
  curl 127.0.0.1:$((port + 2))/lookup/users/1
  curl -s 127.0.0.1:{$port,$((port + 1)),$((port + 2))}/metrics | grep ^tarn_leader
TRY
fi
echo
echo "Ready. Ctrl-C stops everything."
{ wait; } 2>/dev/null
