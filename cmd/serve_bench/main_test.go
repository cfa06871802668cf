package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"tarn/loadgen/report"
)

// The test binary plays serve_bench, the floor and tarn. These variables direct it.
const (
	behaviourVariable = "FAKE_TARN_BEHAVIOUR"
	recordVariable    = "FAKE_TARN_RECORD" // a file for the fake's process ID and arguments
)

func TestMain(m *testing.M) {
	switch {
	case os.Getenv(behaviourVariable) == "":
		os.Exit(m.Run())
	case os.Args[1] == "serve":
		fmt.Println(playTarn(os.Getenv(behaviourVariable)))
		os.Exit(3)
	default:
		main()
	}
}

func playTarn(behaviour string) error {
	record := fmt.Sprint(os.Getpid(), " ", strings.Join(os.Args[1:], " "))
	if err := os.WriteFile(os.Getenv(recordVariable), []byte(record), 0o600); err != nil {
		return err
	}
	if behaviour == "crash" {
		return errors.New("no room on the disk")
	}
	return http.ListenAndServe(os.Args[len(os.Args)-1], fakeTarn(behaviour))
}

// fakeTarn answers just enough for the dashboard workload on 2,000 keys.
func fakeTarn(behaviour string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		isQuery := bytes.HasPrefix(body, []byte("SELECT"))
		reply := `{"rows":2000,"commit":2}`
		switch {
		case r.URL.Path == "/metrics":
			reply = "process_cpu_seconds_total 0\n"
		case r.URL.Path == "/tables" && behaviour == "has kv":
			reply = `[{"name":"kv"}]`
		case r.URL.Path == "/tables":
			reply = `[]`
		case isQuery && behaviour == "interrupt":
			_ = syscall.Kill(os.Getppid(), syscall.SIGINT) // the parent is the serve_bench under test
			<-r.Context().Done()
		case isQuery && behaviour == "wrong":
			reply = `[{"count":1,"sum":2}]`
		case isQuery:
			reply = `[{"count":198,"sum":188100}]`
		}
		w.Header().Set("Tarn-Commit", "2")
		_, _ = io.WriteString(w, reply)
	}
}

type finishedRun struct {
	stdout, stderr string
	exitCode       int
	tarnArgs       string
}

// runBench is runWith on few keys.
func runBench(t *testing.T, behaviour string, args ...string) finishedRun {
	t.Helper()
	return runWith(t, behaviour, append([]string{"--keys=2000", "--only=dashboard", "--warmup=10ms"}, args...)...)
}

// runWith runs serve_bench to its end, and checks that it leaves no files and no server behind.
func runWith(t *testing.T, behaviour string, args ...string) finishedRun {
	t.Helper()
	temp, record := t.TempDir(), filepath.Join(t.TempDir(), "record")
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), "TMPDIR="+temp, behaviourVariable+"="+behaviour, recordVariable+"="+record)
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left in the temporary directory: %v (error %v)", left, err)
	}
	recorded, _ := os.ReadFile(record) // absent when no server was started
	id, tarnArgs, _ := strings.Cut(string(recorded), " ")
	if pid, err := strconv.Atoi(id); err == nil && syscall.Kill(pid, 0) == nil {
		t.Errorf("the server, process %d, is still running", pid)
	}
	return finishedRun{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode(), tarnArgs}
}

func TestRunStartsItsServerAndPrintsJSON(t *testing.T) {
	run := runBench(t, "correct", "--tarn", os.Args[0], "--memory-gb=1.5", "--duration=50ms", "--json")
	var got report.Report
	if err := json.Unmarshal([]byte(run.stdout), &got); err != nil || run.exitCode != 0 || run.stderr != "" {
		t.Fatalf("got %+v (error %v)", run, err)
	}
	if len(got.Workloads) != 1 || got.Workloads[0].Name != "dashboard" {
		t.Errorf("got workloads %+v, want the dashboard", got.Workloads)
	}
	if !strings.HasPrefix(run.tarnArgs, "serve --data ") || !strings.Contains(run.tarnArgs, " --memory-gb 1.5 --addr 127.0.0.1:") {
		t.Errorf("tarn was started with %q", run.tarnArgs)
	}
}

func TestFailedRunSaysWhyAndCleansUp(t *testing.T) {
	occupied := httptest.NewServer(fakeTarn("has kv"))
	defer occupied.Close()
	for _, c := range []struct{ behaviour, flag, want string }{
		{"wrong", "--tarn=" + os.Args[0], "wrong dashboard"},
		{"crash", "--tarn=" + os.Args[0], "no room on the disk"},
		{"interrupt", "--tarn=" + os.Args[0], "interrupted"},
		{"missing", "--tarn=" + filepath.Join(t.TempDir(), "tarn"), "run make build"},
		{"has kv", "--url=" + occupied.URL, "--replace-table"},
	} {
		t.Run(c.behaviour, func(t *testing.T) {
			run := runBench(t, c.behaviour, c.flag, "--duration=1m")
			if run.exitCode != 1 || strings.Contains(run.stdout, "req/s") || !strings.Contains(run.stderr, c.want) {
				t.Errorf("got %+v, want exit code 1 and %q", run, c.want)
			}
		})
	}
}

func TestMissingPeerIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	run := runBench(t, "correct", "--tarn", os.Args[0], "--peers=valkey")
	if run.exitCode != 1 || run.tarnArgs != "" || !strings.Contains(run.stderr, "valkey-server nor redis-server is on PATH: install") {
		t.Errorf("got %+v, want to be told what to install, before anything starts", run)
	}
}
