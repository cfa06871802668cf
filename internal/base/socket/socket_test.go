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

// stallingWriter closes stalled when a write has waited in vain for room, and then finishes that write.
type stallingWriter struct {
	socket  net.Conn
	stalled chan struct{}
}

func (w *stallingWriter) Write(data []byte) (int, error) {
	if w.stalled == nil {
		return w.socket.Write(data)
	}
	if err := w.socket.SetWriteDeadline(time.Now().Add(20 * time.Millisecond)); err != nil {
		return 0, err
	}
	written, err := w.socket.Write(data)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return written, err
	}
	close(w.stalled)
	w.stalled = nil
	if err := w.socket.SetWriteDeadline(time.Time{}); err != nil {
		return written, err
	}
	rest, err := w.socket.Write(data[written:])
	return written + rest, err
}

// The reader starts only when a write has been cut short by a full buffer.
func TestEveryByteIsEchoed(t *testing.T) {
	client, server := pair(t)
	sent := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = client.Write(sent)
		_ = client.(*net.TCPConn).CloseWrite()
	}()
	ended, stalled := make(chan error, 1), make(chan struct{})
	go func() {
		_, err := io.CopyBuffer(&stallingWriter{server, stalled}, struct{ io.Reader }{server}, make([]byte, 30_001))
		ended <- errors.Join(err, server.Close())
	}()
	select {
	case <-stalled:
	case err := <-ended:
		t.Fatalf("the echo ended before any write was cut short: %v", err)
	}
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
