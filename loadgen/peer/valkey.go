package peer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"tarn/loadgen/drive"
	"tarn/loadgen/drive/process"
	"tarn/loadgen/kv"
)

// maxReplyBytes is far above any workload's reply. It keeps a wrong length from exhausting memory.
const maxReplyBytes = 64 << 20

// Valkey is a running Valkey or Redis.
type Valkey struct {
	*process.Child
	drive.Endpoint
}

// findValkey returns the server's program.
func findValkey() (string, error) {
	for _, name := range []string{"valkey-server", "redis-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither valkey-server nor redis-server is on PATH: install Debian's or conda-forge's package of either name")
}

// startValkey starts a server that keeps nothing on disk, since only its reads are measured.
func startValkey(ctx context.Context, dir string) (*Valkey, error) {
	program, err := findValkey()
	if err != nil {
		return nil, err
	}
	v := &Valkey{Endpoint: drive.Endpoint{ReadReply: readValkeyReply}}
	if v.Addr, err = process.FreeAddr(); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(v.Addr)
	v.Child, err = process.Start(ctx, process.Spec{
		Name: "Valkey", Dir: dir,
		Command: []string{program, "--bind", host, "--port", port, "--dir", dir, "--save", "", "--appendonly", "no"},
		Ready: func(ctx context.Context) bool {
			_, err := v.version(ctx)
			return err == nil
		},
	})
	return v, err
}

// version names the product too, which may be Redis.
func (v *Valkey) version(ctx context.Context) (string, error) {
	info, err := v.info(ctx)
	if version, ok := info["valkey_version"]; ok {
		return "Valkey " + version, nil
	}
	return "Redis " + info["redis_version"], err
}

// ResidentBytes is the server's resident memory.
func (v *Valkey) ResidentBytes(ctx context.Context) (float64, error) {
	info, err := v.info(ctx)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(info["used_memory_rss"], 64)
}

func (v *Valkey) info(ctx context.Context) (infoProbe, error) {
	info := infoProbe{}
	return info, v.AskEach(ctx, info)
}

// infoProbe keeps the fields of the answer to INFO.
type infoProbe map[string]string

func (infoProbe) Next(req *drive.Request) { req.Body = appendCommand(req.Body, "INFO", 0) }

func (p infoProbe) Check(ans *drive.Answer) error {
	for line := range strings.Lines(string(ans.Body)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		p[name] = value
	}
	return nil
}

// appendCommand starts a command. Its arguments follow by appendArgument.
func appendCommand(dst []byte, name string, arguments int) []byte {
	dst = appendLength(dst, '*', arguments+1)
	return append(append(appendLength(dst, '$', len(name)), name...), "\r\n"...)
}

// appendArgument appends a bulk string.
func appendArgument(dst, value []byte) []byte {
	return append(append(appendLength(dst, '$', len(value)), value...), "\r\n"...)
}

func appendLength(dst []byte, kind byte, n int) []byte {
	return append(strconv.AppendInt(append(dst, kind), int64(n), 10), "\r\n"...)
}

// readValkeyReply appends one reply to dst: a string as it is, a missing one as null, and an array
// in brackets with commas.
func readValkeyReply(r *bufio.Reader, dst []byte) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return dst, err
	}
	kind, text := line[0], bytes.TrimSuffix(line[1:], []byte("\r\n"))
	switch kind {
	case '+':
		return append(dst, text...), nil
	case '-':
		return dst, fmt.Errorf("the server reported %s", text)
	}
	n, err := strconv.Atoi(string(text))
	switch {
	case err != nil || n > maxReplyBytes || (kind != '$' && kind != '*'):
		return dst, fmt.Errorf("malformed reply %q", line)
	case n < 0:
		return append(dst, "null"...), nil
	case kind == '$':
		if dst, err = appendRead(dst, r, n); err == nil {
			_, err = r.Discard(len("\r\n"))
		}
		return dst, err
	}
	dst = append(dst, '[')
	for i := range n {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = readValkeyReply(r, dst); err != nil {
			return dst, err
		}
	}
	return append(dst, ']'), nil
}

func appendRead(dst []byte, r *bufio.Reader, n int) ([]byte, error) {
	have := len(dst)
	dst = slices.Grow(dst, n)[:have+n]
	_, err := io.ReadFull(r, dst[have:])
	return dst, err
}

// Valkey holds each row as JSON, ready to send, under its key's digits.
func appendValkeyKey(dst []byte, key int64) []byte {
	var digits [20]byte
	return appendArgument(dst, strconv.AppendInt(digits[:0], key, 10))
}

// multiSetProbe loads a range of keys.
type multiSetProbe struct {
	from, to int64
}

func (p multiSetProbe) Next(req *drive.Request) {
	req.Target = append(req.Target, "MSET"...)
	req.Body = appendCommand(req.Body, "MSET", 2*int(p.to-p.from))
	var value [128]byte
	for key := p.from; key < p.to; key++ {
		req.Body = appendArgument(appendValkeyKey(req.Body, key), kv.Row{Key: key}.AppendJSON(value[:0]))
	}
}

func (multiSetProbe) Check(ans *drive.Answer) error { return ans.WantBody([]byte("OK")) }

type getProbe struct {
	model *kv.Model
	row   kv.Row
	want  []byte
}

// Get reads a row from Valkey.
func Get(m *kv.Model) drive.Probe { return &getProbe{model: m} }

func (p *getProbe) Next(req *drive.Request) {
	p.row = p.model.LastAcknowledged(p.model.RandomKey())
	req.Target = append(req.Target, "GET"...)
	req.Body = appendValkeyKey(appendCommand(req.Body, "GET", 1), p.row.Key)
}

func (p *getProbe) Check(ans *drive.Answer) error {
	p.want = p.row.AppendJSON(p.want[:0])
	return ans.WantBody(p.want)
}

// MultiGet is judged as kv.Batch is, since the reply is read into the same form.
func MultiGet(m *kv.Model) drive.Probe {
	return kv.BatchBy(m, func(req *drive.Request, keys []int64) {
		req.Target = append(req.Target, "MGET"...)
		req.Body = appendCommand(req.Body, "MGET", len(keys))
		for _, key := range keys {
			req.Body = appendValkeyKey(req.Body, key)
		}
	})
}
