package peer

import (
	"context"
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
)

var pgbenchRate = regexp.MustCompile(`(?m)^tps = ([0-9.]+) \((?:without initial connection time|excluding connections establishing)\)`)

// Pgbench runs pgbench against the server, and returns its output.
func (l Login) Pgbench(ctx context.Context, args ...string) ([]byte, error) {
	program, err := FindPostgres("pgbench")
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(l.Addr)
	cmd := exec.CommandContext(ctx, program, append(append([]string{"-h", host, "-p", port, "-U", "postgres"}, args...), "postgres")...)
	cmd.Env = append(environment(), "PGPASSWORD="+l.Password, "PGSSLMODE=disable", "LC_ALL=C")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return output, nil
}

// SelectRate gives the queries a second of pgbench -S. A query that fails is an error.
func (l Login) SelectRate(ctx context.Context, mode string, clients, seconds int) (float64, error) {
	threads := min(clients, runtime.NumCPU())
	output, err := l.Pgbench(ctx, "-S", "-n", "-M", mode, "-c", strconv.Itoa(clients), "-j", strconv.Itoa(threads), "-T", strconv.Itoa(seconds))
	if err != nil {
		return 0, err
	}
	match := pgbenchRate.FindSubmatch(output)
	if match == nil {
		return 0, fmt.Errorf("pgbench gave no rate:\n%s", output)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}
