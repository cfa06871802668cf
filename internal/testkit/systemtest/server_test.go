package systemtest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var program string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "tarn-systemtest")
	if err != nil {
		panic(err)
	}
	program = filepath.Join(dir, "tarn")
	status := 1
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "tarn/cmd/tarn").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build tarn: %v\n%s", err, output)
	} else {
		status = m.Run()
	}
	if os.RemoveAll(dir) != nil {
		status = 1
	}
	os.Exit(status)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// command runs tarn with none of the TARN_ variables of the environment.
func command(arguments ...string) *exec.Cmd {
	cmd := exec.Command(program, arguments...)
	cmd.Env = []string{"HOME=" + filepath.Dir(program)}
	return cmd
}

// run returns a command's output, and holds it to an exit status.
func run(t *testing.T, status int, arguments ...string) string {
	t.Helper()
	cmd := command(arguments...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		t.Fatalf("tarn %v: %v, not status %d\n%s", arguments, err, status, output)
	}
	return string(output)
}

// server is a data directory and the process that serves it, if any. Requests may overlap a restart.
type server struct {
	t        *testing.T
	dir, log string
	flags    []string
	token    string
	process  *exec.Cmd
	address  atomic.Pointer[string]
	client   *http.Client
}

func serve(t *testing.T, dir string, flags ...string) *server {
	s := &server{
		t: t, dir: dir, flags: flags, log: filepath.Join(t.TempDir(), "log"),
		client: &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 16}},
	}
	t.Cleanup(func() {
		if s.kill(); t.Failed() {
			t.Logf("the server's log:\n%s", s.logged())
		}
	})
	s.start()
	return s
}

var servingLine = regexp.MustCompile(`msg=serving addr=(\S+)`)

func (s *server) logged() string {
	text, err := os.ReadFile(s.log)
	check(s.t, err)
	return string(text)
}

func (s *server) start() {
	log, err := os.Create(s.log)
	check(s.t, err)
	s.process = command(append([]string{"serve", "--data", s.dir, "--addr", "127.0.0.1:0", "--memory-gb", "1"}, s.flags...)...)
	s.process.Stderr = log
	check(s.t, errors.Join(s.process.Start(), log.Close()))
	eventually(s.t, "the server is ready", func() bool {
		logged := s.logged()
		if strings.Contains(logged, "tarn: ") {
			s.t.Fatal("the server did not start")
		}
		found := servingLine.FindStringSubmatch(logged)
		if found != nil {
			s.address.Store(&found[1])
		}
		return found != nil
	})
}

func (s *server) kill() {
	if s.address.Store(nil); s.process != nil {
		check(s.t, s.process.Process.Kill())
		_ = s.process.Wait() // It reports the kill.
		s.process = nil
	}
}

func (s *server) stop() {
	process := s.process
	s.process = nil
	s.address.Store(nil)
	check(s.t, errors.Join(process.Process.Signal(syscall.SIGTERM), process.Wait()))
}

func (s *server) url() string { return "http://" + *s.address.Load() }

type reply struct {
	status int
	header http.Header
	body   string
}

var errNotRunning = errors.New("the server is not running")

// send makes a GET, or a POST if there is a body. Any status but 200 is an error too.
func (s *server) send(path, body string) (reply, error) {
	address, method := s.address.Load(), http.MethodPost
	if address == nil {
		return reply{}, errNotRunning
	}
	if body == "" {
		method = http.MethodGet
	}
	request, err := http.NewRequest(method, "http://"+*address+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{}, err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %.80q: status %d: %s", path, body, response.StatusCode, answer)
	}
	return reply{response.StatusCode, response.Header, string(answer)}, err
}

func (s *server) must(path, body string) string {
	s.t.Helper()
	answer, err := s.send(path, body)
	check(s.t, err)
	return answer.body
}

func (s *server) sql(statement string) string {
	s.t.Helper()
	return s.must("/sql", statement)
}

// numbered is a body that gives the ids from first up to but not including end one value.
func numbered(first, end, value int) string {
	var body strings.Builder
	for id := first; id < end; id++ {
		fmt.Fprintf(&body, `{"id":%d,"v":%d}`+"\n", id, value)
	}
	return body.String()
}
