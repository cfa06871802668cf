package client

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// connection holds the flags that find a server.
type connection struct {
	URL       string `group:"Server" env:"TARN_URL" default:"http://127.0.0.1:8080" help:"The server's address."`
	Token     string `group:"Server" env:"TARN_TOKEN" placeholder:"TOKEN" help:"The token to send. Other users of this machine can see a flag, so prefer the variable or a file."`
	TokenFile string `group:"Server" env:"TARN_TOKEN_FILE" placeholder:"FILE" help:"Read the token from a file, in place of --token."`
	CAFile    string `group:"Server" env:"TARN_CA_FILE" placeholder:"FILE" help:"For https, trust only the PEM certificates in this file."`
}

const dialTimeout = 10 * time.Second

// connect checks the flags. It sends nothing.
func (c *connection) connect(console *console) (*server, error) {
	address := c.URL
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(strings.TrimRight(address, "/"))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" || base.RawQuery != "" || base.Fragment != "" {
		return nil, fail(exitRefused, "%q is not a server's address; give one such as http://127.0.0.1:8080", c.URL)
	}
	token, err := c.token()
	if err != nil {
		return nil, err
	}
	trusted, err := c.trustedCertificates()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout,
		TLSClientConfig:     &tls.Config{RootCAs: trusted},
		// Compressing is slower than copying within one machine.
		DisableCompression: base.Hostname() == "localhost" || net.ParseIP(base.Hostname()).IsLoopback(),
		// A statement is never sent again unasked, so it must not meet a connection that has gone stale.
		DisableKeepAlives: true,
	}
	// A redirect would turn a POST into a GET.
	keepRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &server{base: base, token: token, console: console, http: &http.Client{Transport: transport, CheckRedirect: keepRedirect}}, nil
}

func (c *connection) token() (string, error) {
	if c.TokenFile == "" {
		return c.Token, nil
	}
	content, err := os.ReadFile(c.TokenFile)
	if err != nil {
		return "", fail(exitRefused, "read the token: %w", err)
	}
	words := strings.Fields(string(content))
	if len(words) != 1 {
		return "", fail(exitRefused, "%s must hold one token and nothing else", c.TokenFile)
	}
	return words[0], nil
}

// trustedCertificates returns nil for the system's.
func (c *connection) trustedCertificates() (*x509.CertPool, error) {
	if c.CAFile == "" {
		return nil, nil
	}
	content, err := os.ReadFile(c.CAFile)
	if err != nil {
		return nil, fail(exitRefused, "read the certificates: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(content) {
		return nil, fail(exitRefused, "%s holds no PEM certificate", c.CAFile)
	}
	return pool, nil
}
