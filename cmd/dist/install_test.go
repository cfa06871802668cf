//go:build external

package main

import (
	"bufio"
	"debug/elf"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestExternalArchive(t *testing.T) {
	out := t.TempDir()
	run(t, "../..", nil, "make", "dist", "DIST_DIR="+out)
	archives, err := filepath.Glob(filepath.Join(out, "tarn-*.tar.gz"))
	if err != nil || len(archives) != 1 {
		t.Fatalf("make dist wrote %v: %v", archives, err)
	}
	run(t, out, nil, "sha256sum", "--check", archives[0]+".sha256")
	run(t, out, nil, "tar", "-xzf", archives[0])
	top := strings.TrimSuffix(archives[0], ".tar.gz")

	verified := run(t, top, nil, "sha256sum", "--check", "SHA256SUMS")
	for _, name := range []string{"bin/tarn", "bin/serve_bench", "LICENSE", "NOTICES.txt", "README.md", "docs/install.md", "docs/examples/orders.py", "tarn.service"} {
		if !strings.Contains("\n"+verified, "\n"+name+": ") {
			t.Errorf("the archive lacks %s", name)
		}
	}
	text, err := os.ReadFile(filepath.Join(top, "NOTICES.txt"))
	check(t, err)
	linked := regexp.MustCompile(`\tdep\t(\S+)\t(\S+)`).FindAllStringSubmatch(run(t, top, nil, "go", "version", "-m", "bin"), -1)
	if len(linked) == 0 {
		t.Error("the programs name no modules")
	}
	for _, dep := range linked {
		if !strings.Contains(string(text), "\n"+dep[1]+" "+dep[2]+": ") {
			t.Errorf("the notices lack %s %s", dep[1], dep[2])
		}
	}
	server, err := elf.Open(filepath.Join(top, "bin", "tarn"))
	check(t, err)
	if found, err := server.DynValue(elf.DT_TEXTREL); err != nil || len(found) > 0 {
		t.Errorf("with text relocations the program cannot start under MemoryDenyWriteExecute: %v %v", found, err)
	}
	check(t, server.Close())
	loadAndServe(t, filepath.Join(top, "bin"))
}

// The clone has what is committed, not the edits in the working tree.
func TestExternalInstallFromClone(t *testing.T) {
	repository, err := filepath.Abs("../..")
	check(t, err)
	clone, bin := t.TempDir(), t.TempDir()
	run(t, clone, nil, "git", "clone", "--quiet", "file://"+repository, ".")
	run(t, clone, append(os.Environ(), "GOBIN="+bin), "go", "install", "./cmd/tarn", "./cmd/serve_bench")
	check(t, os.RemoveAll(clone))
	if installed := run(t, bin, nil, "ls"); installed != "serve_bench\ntarn\n" {
		t.Errorf("installed:\n%s", installed)
	}
	loadAndServe(t, bin)
	if err := checkExtensions(filepath.Join(bin, "tarn")); err == nil || !strings.Contains(err.Error(), "tpch") {
		t.Errorf("an ordinary build holds the TPC's generators, so it must not pass as a release: %v", err)
	}
}

// run returns the output of a program that must succeed. A nil env is the test's own.
func run(t *testing.T, dir string, env []string, program string, arguments ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("install %s: %v", program, err)
	}
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Dir, command.Env, command.Stderr = dir, env, &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", program, arguments, err, output, &stderr)
	}
	return string(output)
}

// loadAndServe uses the programs in bin as a new user would: in an empty directory, with no settings.
func loadAndServe(t *testing.T, bin string) {
	home, tarn := t.TempDir(), filepath.Join(bin, "tarn")
	env := []string{"HOME=" + home}
	run(t, home, env, filepath.Join(bin, "serve_bench"), "--help")
	check(t, os.WriteFile(filepath.Join(home, "airports.csv"), []byte("code,country,flights\nOSL,NO,7\nBGO,NO,2\nSFO,US,30\n"), 0o644))

	url := startServer(t, tarn, home, env)
	env = append(env, "TARN_URL="+url)
	run(t, home, env, tarn, "load", "airports.csv", "--key", "code")

	reply, err := http.Get(url + "/lookup/airports/OSL")
	check(t, err)
	defer reply.Body.Close()
	if row, err := io.ReadAll(reply.Body); err != nil || string(row) != `[{"code":"OSL","country":"NO","flights":7}]` {
		t.Errorf("the lookup gave %s: %v", row, err)
	}
	// The last two columns need DuckDB's JSON and ICU extensions, which must be built in.
	got := run(t, home, env, tarn, "sql", `SELECT sum(flights) AS flights, json_valid('[]') AS json,
		timezone('Europe/Oslo', TIMESTAMPTZ '2026-07-01 10:00:00Z') AS oslo FROM airports WHERE country = 'NO'`)
	if got != `{"flights":9,"json":true,"oslo":"2026-07-01T12:00:00"}`+"\n" {
		t.Errorf("the query gave %s", got)
	}
	run(t, home, env, tarn, "sql", "CHECKPOINT")
	run(t, home, env, tarn, "check")
}

// startServer returns the URL of a server that must stop cleanly when the test ends.
func startServer(t *testing.T, tarn, dir string, env []string) string {
	server := exec.Command(tarn, "serve", "--addr", "127.0.0.1:0")
	server.Dir, server.Env = dir, env
	log, err := server.StderrPipe()
	check(t, err)
	check(t, server.Start())
	watchdog := time.AfterFunc(5*time.Minute, func() { _ = server.Process.Kill() })
	t.Cleanup(func() {
		defer watchdog.Stop()
		check(t, server.Process.Signal(syscall.SIGTERM))
		rest, _ := io.ReadAll(log)
		if err := server.Wait(); err != nil {
			t.Errorf("the server: %v\n%s", err, rest)
		}
	})
	serving := regexp.MustCompile(`msg=serving addr=(\S+)`)
	for lines := bufio.NewScanner(log); lines.Scan(); t.Log(lines.Text()) {
		if found := serving.FindStringSubmatch(lines.Text()); found != nil {
			return "http://" + found[1]
		}
	}
	t.Fatal("the server did not start")
	return ""
}
