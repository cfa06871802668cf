package systemtest

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"
)

// A stream is what JetStream says of one.
type stream struct {
	Config struct{ Name string }
	State  struct {
		First int64 `json:"first_seq"`
		Last  int64 `json:"last_seq"`
	}
	Cluster struct {
		Leader   string
		Replicas []struct{ Current bool }
	}
}

// streams asks a test's NATS server for all of them. It gives none unless each was described, so ask again.
func streams(addr string) []stream {
	socket, err := net.Dial("tcp", addr)
	if err != nil {
		return nil
	}
	defer func() { _ = socket.Close() }()
	_ = socket.SetDeadline(time.Now().Add(5 * time.Second)) // an error shows in the reading
	fmt.Fprint(socket, "CONNECT {}\r\nSUB streams 1\r\nPUB $JS.API.STREAM.LIST streams 0\r\n\r\n")
	for lines := bufio.NewScanner(socket); lines.Scan(); {
		var list struct {
			Streams []stream
			Missing []string
		}
		if json.Unmarshal(lines.Bytes(), &list) == nil && len(list.Missing) == 0 {
			return list.Streams
		}
	}
	return nil
}

// logStream is the one that is neither the lease nor the reserve, or else zero.
func logStream(addr string) stream {
	for _, s := range streams(addr) {
		if !strings.HasPrefix(s.Config.Name, "KV_") && !strings.HasSuffix(s.Config.Name, "-reserve") {
			return s
		}
	}
	return stream{}
}
