package drive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode"
)

// MaxAnswerBytes is far above any workload's answer. It keeps a wrong length from exhausting memory.
const MaxAnswerBytes = 64 << 20

// ErrNoCommit is for an answer that cannot be judged without its commit.
var ErrNoCommit = errors.New("the answer has no Tarn-Commit")

// An Answer holds the parts of an HTTP response that are checked. The next read reuses its slices.
type Answer struct {
	Status  int64
	Commit  int64  // Tarn-Commit, or -1 without one
	Cache   []byte // Tarn-Cache
	Elapsed int64  // Elapsed-Ns, the time that the DuckDB peer took inside its process
	Body    []byte

	SentAt, AnsweredAt Instant // L3
}

// WantBody checks the body to the byte.
func (a *Answer) WantBody(want []byte) error {
	if !bytes.Equal(a.Body, want) {
		return fmt.Errorf("wrong answer: want %s", Excerpt(want))
	}
	return nil
}

// WantPath makes sure that a workload measures the path through the server that it is named for.
func (a *Answer) WantPath(want string) error {
	if string(a.Cache) != want {
		return fmt.Errorf("wrong path: want Tarn-Cache: %s", want)
	}
	return nil
}

func (a *Answer) String() string {
	text := strconv.FormatInt(a.Status, 10)
	if a.Commit >= 0 {
		text += fmt.Sprintf(", Tarn-Commit: %d", a.Commit)
	}
	if len(a.Cache) > 0 {
		text += ", Tarn-Cache: " + string(a.Cache)
	}
	return text + ", " + Excerpt(a.Body)
}

// read parses one response without allocating, once the slices have grown.
func (a *Answer) read(r *bufio.Reader) error {
	*a = Answer{Commit: -1, Cache: a.Cache[:0], Body: a.Body[:0]}
	line, err := readLine(r)
	if err != nil {
		return err
	}
	rest, isHTTP := bytes.CutPrefix(line, []byte("HTTP/1.1 "))
	code, _, _ := bytes.Cut(rest, []byte(" "))
	status, ok := parseNumber(code)
	if !isHTTP || !ok {
		return fmt.Errorf("malformed status line %q", line)
	}
	a.Status = status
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

func (a *Answer) readHeaders(r *bufio.Reader) (length int64, chunked bool, err error) {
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
			a.Commit, ok = parseNumber(value)
		case isHeader(name, "Tarn-Cache"):
			a.Cache = append(a.Cache, value...)
		case isHeader(name, "Elapsed-Ns"):
			a.Elapsed, ok = parseNumber(value)
		case isHeader(name, "Transfer-Encoding"):
			chunked = string(value) == "chunked"
		}
		if !ok {
			return 0, false, fmt.Errorf("malformed header %q", line)
		}
	}
}

func (a *Answer) readChunks(r *bufio.Reader) error {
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
func (a *Answer) readBody(r *bufio.Reader, n int64) error {
	have := len(a.Body)
	if n > int64(MaxAnswerBytes-have) {
		return fmt.Errorf("the answer is over %d bytes", MaxAnswerBytes)
	}
	a.Body = slices.Grow(a.Body, int(n))[:have+int(n)]
	_, err := io.ReadFull(r, a.Body[have:])
	return err
}

// readLine returns a line without its ending, valid until the next read.
func readLine(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	return bytes.TrimSuffix(line, []byte("\r\n")), err
}

func parseNumber(text []byte) (int64, bool) {
	value, err := strconv.ParseUint(string(text), 10, 63)
	return int64(value), err == nil
}

func isHeader(name []byte, want string) bool {
	return len(name) == len(want) && (string(name) == want || bytes.EqualFold(name, []byte(want)))
}

// WrongAnswer shows what was asked and what came back, with why that is wrong.
func WrongAnswer(why error, req, ans fmt.Stringer) error {
	return fmt.Errorf("%w\n  request: %s\n  answer:  %s", why, req, ans)
}

// Excerpt keeps a body short enough for an error message.
func Excerpt(body []byte) string {
	const maxBytes = 400
	if len(body) > maxBytes {
		return fmt.Sprintf("%s... (%d bytes)", printable(body[:maxBytes]), len(body))
	}
	return printable(bytes.TrimSpace(body))
}

// printable quotes the bytes of a binary protocol.
func printable(text []byte) string {
	if bytes.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
		return strconv.Quote(string(text))
	}
	return string(text)
}
