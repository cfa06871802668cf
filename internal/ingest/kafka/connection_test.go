package kafka_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"tarn/internal/ingest/kafka"
	"tarn/internal/node/sources"
	"tarn/internal/testkit/tarntest"
)

func TestBadURLsAreNotRepeated(t *testing.T) {
	for url, want := range map[string]string{
		"kafka://":                                     "write kafka://",
		"kafka://u:sesame":                             "write kafka://",
		"kafka://u:sesame%zz@localhost:1":              "percent-encode",
		"kafka://u:sesame/x@localhost:1":               "percent-encode",
		"kafka://localhost:1/topic":                    "write kafka://",
		"kafka://localhost:1?sesame=1":                 "give only sasl",
		"kafka://localhost:1?sasl=plain":               "needs USER:PASSWORD",
		"kafka://u:sesame@localhost:1?sasl=sesame":     "scram-sha-256",
		"kafka://localhost:1?tls=sesame":               "true or false",
		"kafka://localhost:1?tls_ca=/sesame":           "tls_ca names no readable file",
		"kafka://localhost:1?tls_cert=/sesame":         "no readable certificate",
		"kafka://localhost:1?registry=u:sesame@host:1": "write registry=",
	} {
		if _, err := kafka.Open(url); err == nil {
			t.Errorf("%s was taken", url)
		} else {
			expectParts(t, err.Error(), want)
		}
	}
}

// certify writes one certificate with its key, which is its own authority and suits a server on loopback or a client.
func certify(t *testing.T) (path string, config *tls.Config) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	path = filepath.Join(t.TempDir(), "all.pem")
	check(t, os.WriteFile(path, text, 0o600))
	pair, err := tls.X509KeyPair(text, text)
	check(t, err)
	config = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AddCert(pair.Leaf)
	return path, config
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	path, config := certify(t)
	cluster := startCluster(t, 1, kfake.TLS(config), kfake.EnableSASL(), kfake.Superuser("PLAIN", "a", "sesame@/"),
		kfake.Superuser("SCRAM-SHA-256", "b", "sesame"), kfake.Superuser("SCRAM-SHA-512", "c", "sesame"))
	brokers, files := "@"+strings.Join(cluster.ListenAddrs(), ",")+"?", "tls_ca="+path+"&tls_cert="+path
	cases := map[string]struct{ url, refusal string }{
		"plain":     {"a:sesame%40%2F" + brokers + files, ""},
		"sha256":    {"b:sesame" + brokers + files + "&sasl=scram-sha-256", ""},
		"sha512":    {"c:sesame" + brokers + files + "&tls_key=" + path + "&sasl=SCRAM-SHA-512", ""},
		"password":  {"a:sesame2" + brokers + files, "password"},
		"authority": {"a:sesame" + brokers + "tls=true", "unknown authority"},
		"host":      {"a:sesame" + strings.ReplaceAll(brokers, "127.0.0.1", "localhost") + files, "for another host"},
		"anonymous": {"a:sesame" + brokers + "tls_ca=" + path, "Kafka"},
		"clear":     {"a:sesame" + brokers, "tls"},
	}
	urls := map[string]string{}
	for name, c := range cases {
		urls[name] = "kafka://" + c.url
	}
	server := tarntest.Start(t, connecting(t, urls))
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reply := server.Do(http.MethodPost, "/sql", "CREATE SOURCE "+name+" FROM "+name+" WITH (topic='t')")
			if expectParts(t, reply.Body, c.refusal); (reply.Status == http.StatusOK) != (c.refusal == "") {
				t.Errorf("it gave %d %s", reply.Status, reply.Body)
			}
		})
	}
}

func TestBrokersThatAreGoneAreMissed(t *testing.T) {
	r := newRig(t, 1, "")
	r.create("")
	r.cluster.Close()
	expectParts(t, r.await("reconnecting", func(s sources.Status) bool { return s.State == "reconnecting" }).Error)
}
