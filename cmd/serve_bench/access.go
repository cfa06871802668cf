package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"tarn/loadgen/scenario"
)

// reach fills in how to reach the server of --url.
func (o *options) reach(config *scenario.Config) error {
	u := o.URL
	if u == nil {
		if o.Token != "" || o.TokenFile != "" || o.CAFile != "" {
			return errors.New("--token, --token-file and --ca-file need --url")
		}
		return nil
	}
	port, known := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if !known || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" {
		return fmt.Errorf("--url must look like http://127.0.0.1:8080 or https://tarn.example, not %s", u.Redacted())
	}
	config.Server = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	var err error
	if config.Token, err = o.token(); err != nil {
		return err
	}
	if u.Scheme == "https" {
		config.TLS, err = trust(o.CAFile)
	} else if o.CAFile != "" {
		err = errors.New("--ca-file needs a --url that starts with https")
	}
	return err
}

func (o *options) token() (string, error) {
	token := o.Token
	if o.TokenFile != "" {
		text, err := os.ReadFile(o.TokenFile)
		if err != nil {
			return "", fmt.Errorf("--token-file: %w", err)
		}
		if token = strings.TrimSpace(string(text)); token == "" {
			return "", fmt.Errorf("--token-file: %s is empty", o.TokenFile)
		}
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return "", errors.New("the token has a line break or another control character")
	}
	return token, nil
}

// trust uses the system's authorities unless it is given a file.
func trust(caFile string) (*tls.Config, error) {
	if caFile == "" {
		return &tls.Config{}, nil
	}
	pem, err := os.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("--ca-file: %s has no PEM certificate", caFile)
	}
	return &tls.Config{RootCAs: pool}, nil
}
