package source

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
)

func TestCauseHasNoAddress(t *testing.T) {
	dial := func(cause error) error {
		at := &net.TCPAddr{IP: net.IPv4(10, 1, 2, 3), Port: 5432}
		return fmt.Errorf("connect to db.example: %w", &net.OpError{Op: "dial", Net: "tcp", Addr: at, Err: cause})
	}
	for want, err := range map[string]error{
		"connection refused":                           errors.Join(dial(io.EOF), dial(os.NewSyscallError("connect", syscall.ECONNREFUSED))),
		"the host's name cannot be resolved":           dial(&net.DNSError{Name: "db.example", Err: "no such host"}),
		"missing port":                                 dial(&net.AddrError{Addr: "db.example", Err: "missing port"}),
		"the server's certificate is for another host": &tls.CertificateVerificationError{Err: x509.HostnameError{Certificate: &x509.Certificate{}, Host: "db.example"}},
		`no entry for host "(address)", user "app"`:    errors.New(`no entry for host "10.1.2.3", user "app"`),
		"(address) and (address) and (address) failed": errors.New("[2001:db8::1]:9092 and broker-1.example:9092 and fe80::1 failed"),
		"FATAL: no slot (SQLSTATE 42704)":              errors.New("FATAL: no slot (SQLSTATE 42704)"),
	} {
		if got := Cause(err); got != want {
			t.Errorf("%v gives %q, not %q", err, got, want)
		}
	}
}
