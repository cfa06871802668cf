package loadgen

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
)

// maxAnswerBytes is far above any workload's answer. It keeps a wrong length from exhausting memory.
const maxAnswerBytes = 64 << 20

// An answer holds the parts of an HTTP response that are checked. The next read reuses its slices.
type answer struct {
	status  int64
	commit  int64  // Tarn-Commit, or -1 without one
	cache   []byte // Tarn-Cache
	elapsed int64  // Elapsed-Ns, the time that the DuckDB peer took inside its process
	body    []byte
}

func (a *answer) String() string {
	text := strconv.FormatInt(a.status, 10)
	if a.commit >= 0 {
		text += fmt.Sprintf(", Tarn-Commit: %d", a.commit)
	}
	if len(a.cache) > 0 {
		text += ", Tarn-Cache: " + string(a.cache)
	}
	return text + ", " + excerpt(a.body)
}

// read parses one response without allocating, once the slices have grown.
func (a *answer) read(r *bufio.Reader) error {
	*a = answer{commit: -1, cache: a.cache[:0], body: a.body[:0]}
	line, err := readLine(r)
	if err != nil {
		return err
	}
	status := scanner{rest: line}
	status.expect("HTTP/1.1 ")
	if a.status = status.number(); status.failed {
		return fmt.Errorf("malformed status line %q", line)
	}
	length, chunked, err := a.readHeaders(r)
	switch {
	case err != nil:
		return err
	case chunked:
		return a.readChunks(r)
	default:
		return a.readBody(r, length)
	}
}

func (a *answer) readHeaders(r *bufio.Reader) (length int64, chunked bool, err error) {
	for {
		line, err := readLine(r)
		if err != nil || len(line) == 0 {
			return length, chunked, err
		}
		name, value, ok := bytes.Cut(line, []byte(":"))
		value = bytes.TrimSpace(value)
		switch {
		case isHeader(name, "Content-Length"):
			length, ok = parseNumber(value)
		case isHeader(name, "Tarn-Commit"):
			a.commit, ok = parseNumber(value)
		case isHeader(name, "Tarn-Cache"):
			a.cache = append(a.cache, value...)
		case isHeader(name, "Elapsed-Ns"):
			a.elapsed, ok = parseNumber(value)
		case isHeader(name, "Transfer-Encoding"):
			chunked = string(value) == "chunked"
		}
		if !ok {
			return 0, false, fmt.Errorf("malformed header %q", line)
		}
	}
}

func (a *answer) readChunks(r *bufio.Reader) error {
	for {
		line, err := readLine(r)
		if err != nil {
			return err
		}
		size, err := strconv.ParseUint(string(line), 16, 32)
		if err != nil {
			return fmt.Errorf("malformed chunk size %q", line)
		}
		if size == 0 {
			_, _, err := a.readHeaders(r) // trailers
			return err
		}
		if err := a.readBody(r, int64(size)); err != nil {
			return err
		}
		if line, err = readLine(r); err != nil {
			return err
		}
		if len(line) > 0 {
			return fmt.Errorf("a chunk of %d bytes is followed by %q", size, line)
		}
	}
}

// readBody adds the next n bytes to the body.
func (a *answer) readBody(r *bufio.Reader, n int64) error {
	have := len(a.body)
	if n > int64(maxAnswerBytes-have) {
		return fmt.Errorf("the answer is over %d bytes", maxAnswerBytes)
	}
	a.body = slices.Grow(a.body, int(n))[:have+int(n)]
	_, err := io.ReadFull(r, a.body[have:])
	return err
}

// readLine returns a line without its ending, valid until the next read.
func readLine(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	return bytes.TrimSuffix(line, []byte("\r\n")), err
}

func isHeader(name []byte, want string) bool {
	return len(name) == len(want) && (string(name) == want || bytes.EqualFold(name, []byte(want)))
}
