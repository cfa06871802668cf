package socket

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func pair(t *testing.T) (client, server net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if client, err = net.Dial("tcp", listener.Addr().String()); err == nil {
		server, err = listener.Accept()
	}
	if err = errors.Join(err, listener.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, Wrap(server)
}

// The reader starts late, so that writes are cut short by a full buffer.
func TestEveryByteIsEchoed(t *testing.T) {
	client, server := pair(t)
	sent := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = client.Write(sent)
		_ = client.(*net.TCPConn).CloseWrite()
	}()
	ended := make(chan error, 1)
	go func() {
		_, err := io.CopyBuffer(struct{ io.Writer }{server}, struct{ io.Reader }{server}, make([]byte, 30_001))
		ended <- errors.Join(err, server.Close())
	}()
	time.Sleep(50 * time.Millisecond)
	if got, err := io.ReadAll(client); errors.Join(err, <-ended) != nil || !bytes.Equal(got, sent) {
		t.Errorf("%d of %d bytes came back, or other ones: %v", len(got), len(sent), err)
	}
}

func TestAPolledConnectionKeepsItsDeadline(t *testing.T) {
	_, server := pair(t)
	for range 20 {
		if _, err := server.Write([]byte{1}); err != nil {
			t.Fatal(err)
		}
	}
	err := server.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
	if err == nil {
		_, err = server.Read(make([]byte, 1))
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
