package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/twmb/franz-go/pkg/sr"

	"tarn/internal/ingest/source"
)

var urlParameters = []string{"sasl", "tls", "tls_ca", "tls_cert", "tls_key", "registry", "registry_ca", "registry_cert", "registry_key"}

var errBadURL = errors.New("write kafka://[USER:PASSWORD@]HOST:PORT[,HOST:PORT…][?NAME=VALUE&…], and percent-encode signs in the password")

// Open checks a URL, and does not connect. No error repeats any of it.
func Open(address string) (source.Connection, error) {
	// Package url takes no list of hosts.
	authority, query, _ := strings.Cut(strings.TrimPrefix(address, "kafka://"), "?")
	at := strings.LastIndexByte(authority, '@')
	brokers := strings.Split(strings.TrimSuffix(authority[at+1:], "/"), ",")
	parsed, err := url.Parse("kafka://" + authority[:at+1] + "brokers")
	if err != nil || parsed.Host != "brokers" || slices.ContainsFunc(brokers, isBadBroker) {
		return nil, errBadURL
	}
	parameters, err := readParameters(query)
	if err != nil {
		return nil, err
	}
	c := connection{options: []kgo.Opt{kgo.SeedBrokers(brokers...)}}
	if parsed.User != nil || parameters["sasl"] != "" {
		mechanism, err := mechanismOf(parameters["sasl"], parsed.User)
		if err != nil {
			return nil, err
		}
		c.options = append(c.options, kgo.SASL(mechanism))
	}
	hasFiles := parameters["tls_ca"]+parameters["tls_cert"]+parameters["tls_key"] != ""
	if wanted, err := strconv.ParseBool(cmp.Or(parameters["tls"], strconv.FormatBool(hasFiles))); err != nil || hasFiles && !wanted {
		return nil, errors.New("tls is true or false, and true with tls_ca, tls_cert or tls_key")
	} else if wanted {
		config, err := readTLS(parameters, "tls")
		if err != nil {
			return nil, err
		}
		c.options = append(c.options, kgo.DialTLSConfig(config))
	}
	if parameters["registry"] != "" {
		c.registry, err = openRegistry(parameters)
	}
	return c, err
}

func isBadBroker(broker string) bool {
	host, port, err := net.SplitHostPort(broker)
	if err != nil {
		host, port = broker, "9092"
	}
	_, badPort := strconv.ParseUint(port, 10, 16)
	return host == "" || badPort != nil || strings.ContainsAny(host, "/# ") || err != nil && strings.Contains(host, ":")
}

// readParameters leaves a URL that is not escaped as it is, so that the escapes in its password stand.
func readParameters(query string) (map[string]string, error) {
	parameters := map[string]string{}
	for item := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' }) {
		name, value, _ := strings.Cut(item, "=")
		var err error
		if !strings.Contains(value, "://") {
			value, err = url.PathUnescape(value)
		}
		if err != nil || value == "" || parameters[name] != "" || !slices.Contains(urlParameters, name) {
			return nil, fmt.Errorf("after the ?, give only %s, each once and with a value", strings.Join(urlParameters, ", "))
		}
		parameters[name] = value
	}
	return parameters, nil
}

func mechanismOf(name string, user *url.Userinfo) (sasl.Mechanism, error) {
	password, _ := user.Password()
	if user.Username() == "" || password == "" {
		return nil, errors.New("SASL needs USER:PASSWORD@ before the brokers")
	}
	switch strings.ToLower(name) {
	case "", "plain":
		return plain.Auth{User: user.Username(), Pass: password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New("sasl is plain, scram-sha-256 or scram-sha-512")
}

// readTLS reads the files that the parameters with a prefix name.
func readTLS(parameters map[string]string, prefix string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := parameters[prefix+"_ca"]; path != "" {
		text, err := os.ReadFile(path)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s_ca names no readable file of certificates in PEM", prefix)
		}
	}
	if path, key := parameters[prefix+"_cert"], parameters[prefix+"_key"]; path+key != "" {
		pair, err := tls.LoadX509KeyPair(path, cmp.Or(key, path))
		if err != nil {
			return nil, fmt.Errorf("%[1]s_cert and %[1]s_key name no readable certificate with its key, in PEM and not encrypted", prefix)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func openRegistry(parameters map[string]string) (*sr.Client, error) {
	parsed, err := url.Parse(parameters["registry"])
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("write registry=http[s]://[USER:PASSWORD@]HOST[:PORT], and percent-encode signs in the password")
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = readTLS(parameters, "registry"); err != nil {
		return nil, err
	}
	options := []sr.ClientOpt{sr.HTTPClient(&http.Client{Transport: transport, Timeout: askLimit})}
	if password, _ := parsed.User.Password(); parsed.User != nil {
		options = append(options, sr.BasicAuth(parsed.User.Username(), password))
	}
	parsed.User = nil
	return sr.NewClient(append(options, sr.URLs(strings.TrimSuffix(parsed.String(), "/")))...)
}
