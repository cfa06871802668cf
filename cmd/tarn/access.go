package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"

	"tarn/serve"
)

type accessFlags struct {
	ReadToken      string   `env:"TARN_READ_TOKEN" placeholder:"TOKEN" xor:"read" help:"Allows lookups and queries."`
	WriteToken     string   `env:"TARN_WRITE_TOKEN" placeholder:"TOKEN" xor:"write" help:"Allows writing rows too."`
	AdminToken     string   `env:"TARN_ADMIN_TOKEN" placeholder:"TOKEN" xor:"admin" help:"Allows everything."`
	ReadTokenFile  string   `env:"TARN_READ_TOKEN_FILE" placeholder:"FILE" xor:"read" help:"A file that holds the read token, or one on each line."`
	WriteTokenFile string   `env:"TARN_WRITE_TOKEN_FILE" placeholder:"FILE" xor:"write" help:"A file that holds the write token, or one on each line."`
	AdminTokenFile string   `env:"TARN_ADMIN_TOKEN_FILE" placeholder:"FILE" xor:"admin" help:"A file that holds the admin token, or one on each line."`
	JWT            jwtFlags `embed:""`
	JWKSURL        string   `name:"jwks-url" env:"TARN_JWKS_URL" placeholder:"URL" help:"Take tenants' tokens that the keys at this URL have signed, by RS256, ES256 or EdDSA."`
	Insecure       bool     `env:"TARN_INSECURE" help:"Serve an address other than loopback without any token."`
	TLSCert        string   `name:"tls-cert" env:"TARN_TLS_CERT" placeholder:"FILE" and:"tls" help:"Serve HTTPS, and Postgres and Flight over TLS, with this PEM certificate chain."`
	TLSKey         string   `name:"tls-key" env:"TARN_TLS_KEY" placeholder:"FILE" and:"tls" help:"The certificate's PEM key."`
	CORSOrigin     []string `name:"cors-origin" env:"TARN_CORS_ORIGIN" placeholder:"URL" help:"Origins whose pages may call the server, such as https://app.example, or *."`
	AllowHost      []string `env:"TARN_ALLOW_HOST" placeholder:"NAME" help:"Host names that a server without tokens answers to, besides localhost and addresses."`
}

// read opens the files that the flags name. secure is nil without a certificate.
func (f *accessFlags) read() (access serve.Access, secure *tls.Config, err error) {
	var readErr, writeErr, adminErr error
	access.ReadToken, readErr = readToken("--read-token", f.ReadToken, f.ReadTokenFile)
	access.WriteToken, writeErr = readToken("--write-token", f.WriteToken, f.WriteTokenFile)
	access.AdminToken, adminErr = readToken("--admin-token", f.AdminToken, f.AdminTokenFile)
	if err := errors.Join(readErr, writeErr, adminErr); err != nil {
		return access, nil, err
	}
	if access.JWT, err = f.readJWT(); err != nil {
		return access, nil, err
	} else if access.JWT.IsSet() && access.ReadToken+access.WriteToken+access.AdminToken == "" {
		return access, nil, errors.New("--jwt-secret-file and --jwks-url need --admin-token, since a server without tokens lets everybody do everything")
	}
	access.Hosts = f.AllowHost
	for _, origin := range f.CORSOrigin {
		origin = strings.TrimSuffix(origin, "/")
		if parsed, err := url.Parse(origin); origin != "*" && (err != nil || parsed.Host == "" || parsed.Scheme+"://"+parsed.Host != origin) {
			return access, nil, fmt.Errorf("--cors-origin: %q is not an origin; write one such as https://app.example, without a path", origin)
		}
		access.Origins = append(access.Origins, origin)
	}
	if f.TLSCert == "" {
		return access, nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
	if err != nil {
		return access, nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return access, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}

func (f *accessFlags) checkExposure(access serve.Access, address *net.TCPAddr) error {
	if access.ReadToken+access.WriteToken+access.AdminToken == "" && !address.IP.IsLoopback() && !f.Insecure {
		return fmt.Errorf("%s is not a loopback address, and no token is set, so anyone who reaches it could read and drop everything; set --admin-token, or give --insecure", address)
	}
	return nil
}

// readToken returns a line for each of a token's values. It never quotes one in an error.
func readToken(flag, token, file string) (_ string, err error) {
	values := []string{token}
	if file != "" {
		if values, err = readLines(flag+"-file", file); err != nil {
			return "", err
		}
	}
	if strings.ContainsFunc(strings.Join(values, ""), func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s: a token is one line of printable ASCII without spaces; save a file as UTF-8", flag)
	}
	return strings.Join(values, "\n"), nil
}

// readLines returns those of a file that are not blank, and fails if there are none.
func readLines(flag, file string) (lines []string, err error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(string(content), "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	if lines == nil {
		return nil, fmt.Errorf("%s: %s is empty", flag, file)
	}
	return lines, nil
}

// reloadOn reads the tokens and the certificate again at each signal, until ctx ends. If any of
// them cannot be read, all stay as they were.
func (f *accessFlags) reloadOn(ctx context.Context, signals <-chan os.Signal, http *serve.Server, others doors, logger *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		access, secure, err := f.read()
		if err != nil {
			logger.Error("the tokens and the certificate could not be read again, so the old ones still count", "cause", err)
			continue
		}
		http.SetAccess(access, secure)
		for _, d := range others {
			d.server.SetAccess(access.Tokens, secure)
		}
		logger.Info("read the tokens and the certificate again")
	}
}
