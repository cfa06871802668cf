package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// readyTimeout is generous: a server on an empty directory has nothing to recover.
	readyTimeout = time.Minute
	// stopTimeout is how long a child has to obey SIGTERM before it is killed. Its data is thrown away.
	stopTimeout = 3 * time.Second
	// logExcerptBytes is how much of a child's output is shown when a run fails.
	logExcerptBytes = 4096
)

// A child is an HTTP server that runs in its own process for the length of the run.
type child struct {
	name      string
	addr      string
	logPath   string
	terminate context.CancelFunc
	exited    chan struct{}
	cmd       *exec.Cmd
}

// startChild runs program with a free loopback address as its last argument, and waits until
// it is ready. Its output goes to a file in dir.
func startChild(ctx context.Context, name, dir, program string, args ...string) (*child, error) {
	addr, err := freeAddr()
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	lifetime, terminate := context.WithCancel(ctx)
	cmd := exec.CommandContext(lifetime, program, append(args, addr)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = stopTimeout
	if err := cmd.Start(); err != nil {
		terminate()
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	c := &child{name: name, addr: addr, logPath: log.Name(), terminate: terminate, exited: make(chan struct{}), cmd: cmd}
	go func() {
		_ = cmd.Wait() // the outcome is read from cmd.ProcessState
		close(c.exited)
	}()
	if err := c.awaitReady(ctx); err != nil {
		return nil, c.stop(fmt.Errorf("start %s: %w", name, err))
	}
	return c, nil
}

func freeAddr() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("find a free port: %w", err)
	}
	return listener.Addr().String(), listener.Close()
}

func (c *child) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, readyTimeout, errors.New("not ready after "+readyTimeout.String()))
	defer cancel()
	for !c.isReady(ctx) {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-c.exited:
			return fmt.Errorf("it ended before it was ready: %s", c.cmd.ProcessState)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c *child) isReady(ctx context.Context) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.addr+"/ready", http.NoBody)
	if err != nil {
		return false
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	_ = resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}

// stop ends the process and waits for it. It returns runErr, with the end of the child's output
// added, since that is about to be deleted and may hold the cause.
func (c *child) stop(runErr error) error {
	c.terminate()
	<-c.exited
	if runErr == nil {
		return nil
	}
	output, err := os.ReadFile(c.logPath)
	if output = bytes.TrimSpace(output); err != nil || len(output) == 0 {
		return errors.Join(runErr, err)
	}
	return fmt.Errorf("%w\nlast output of %s (%s):\n%s", runErr, c.name, c.cmd.ProcessState, output[max(0, len(output)-logExcerptBytes):])
}
