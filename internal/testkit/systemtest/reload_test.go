package systemtest

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"math/big"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// certificate returns a self-signed certificate and its key, which one file can hold.
func certificate(t *testing.T, serial int64) string {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})) + string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestSIGHUPReadsTokensAndTheCertificateAgain(t *testing.T) {
	dir := t.TempDir()
	save := func(name, content string) string {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	chain := save("pem", certificate(t, 1))
	s := serve(t, t.TempDir(), "--pg-addr", "127.0.0.1:0", "--tls-cert", chain, "--tls-key", chain,
		"--read-token-file", save("read", "old"), "--admin-token-file", save("admin", "kept"))
	hangUp := func(logged string) {
		check(t, s.process.Process.Signal(syscall.SIGHUP))
		eventually(t, "the log says "+logged, func() bool { return strings.Contains(s.logged(), logged) })
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	get := func(path, token string, status int, serial int64) io.Reader {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+*s.address.Load()+path, nil)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		check(t, err)
		if got := response.TLS.PeerCertificates[0].SerialNumber.Int64(); response.StatusCode != status || got != serial {
			t.Errorf("token %s: status %d under certificate %d, want %d under %d", token, response.StatusCode, got, status, serial)
		}
		return response.Body
	}
	postgres := regexp.MustCompile(`postgres=(\S+)`).FindStringSubmatch(s.logged())[1]
	connect := func(token string, serial int64) *pgx.Conn {
		t.Helper()
		conn, err := pgx.Connect(t.Context(), "postgres://u:"+token+"@"+postgres+"/tarn?sslmode=require")
		check(t, err)
		if got := conn.PgConn().Conn().(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.Int64(); got != serial {
			t.Errorf("Postgres has certificate %d, want %d", got, serial)
		}
		return conn
	}
	reader, admin := connect("old", 1), connect("kept", 1)
	_, err := admin.Exec(t.Context(), "CREATE TABLE t (n INTEGER)")
	check(t, err)
	live := bufio.NewReader(get("/live?q=FROM+t", "old", 200, 1))

	save("read", "new")
	save("pem", "half written")
	hangUp("the old ones still count")
	get("/tables", "old", 200, 1)
	get("/tables", "new", 401, 1)

	save("pem", certificate(t, 2))
	hangUp("read the tokens and the certificate again")
	get("/tables", "old", 401, 2)
	get("/tables", "new", 200, 2)
	connect("new", 2)
	if _, err := reader.Exec(t.Context(), "FROM t"); err == nil || !strings.Contains(err.Error(), "replaced") {
		t.Errorf("a session with the old token got %v", err)
	}
	_, err = admin.Exec(t.Context(), "INSERT INTO t VALUES (42)")
	check(t, err)
	if events, _ := io.ReadAll(live); strings.Contains(string(events), `"n":42`) || !strings.Contains(string(events), "replaced") {
		t.Errorf("a stream with the old token got %s", events)
	}
}
