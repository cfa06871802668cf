package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"tarn/loadgen"
)

const description = `Measure a tarn server against the floor, an empty HTTP handler, and check every answer.

A wrong answer or an error fails the run. A missed target is only shown. Without --url, a server is started on a temporary directory under $TMPDIR, which should be on a real disk.

Examples:

	serve_bench --keys 2000000
	serve_bench --only lookup-64,point-sql --duration 10s --json
	serve_bench --only lookup-64 --rate 20000
	serve_bench --only customers,append-maintained --max-extension 10m
	serve_bench --soak 5m --memory-gb 1
	serve_bench --url http://127.0.0.1:8080 --replace-table`

type options struct {
	Keys         int           `default:"2000000" help:"Rows to load into the table kv. The other tables, named bench_*, are sized from it."`
	Only         []string      `xor:"soak" placeholder:"NAME" help:"Run only these workloads: ${workloads}."`
	Duration     time.Duration `default:"3s" help:"How long to measure each workload."`
	Warmup       time.Duration `default:"1s" help:"How long to run each workload before measuring it."`
	MaxExtension time.Duration `default:"30s" help:"How much longer a run beside the writer may wait for its three tiering rounds, or for its queries to be warmed up."`
	Rate         float64       `placeholder:"N" help:"Send N requests a second, and count latency from the planned send time. The default is as fast as answers come."`
	Soak         time.Duration `xor:"soak" placeholder:"5m" help:"Instead of the workloads, write and read for this long, and compare the server's peak memory with its budget."`
	JSON         bool          `help:"Print JSON instead of a table."`

	Tarn         string   `xor:"program" placeholder:"PATH" help:"The tarn program to start. The default is the one beside serve_bench, or else on PATH."`
	MemoryGB     float64  `name:"memory-gb" xor:"memory" placeholder:"GB" help:"The memory budget of the server that is started."`
	URL          *url.URL `xor:"program,memory" placeholder:"URL" help:"Use this running server instead of starting one. The table kv is left on it."`
	ReplaceTable bool     `help:"With --url, drop the server's table kv, and the bench_* tables that a workload needs, if it has them."`
}

func parseOptions(args []string) (*options, error) {
	var opts options
	parser, err := kong.New(&opts, kong.Name("serve_bench"), kong.Description(description),
		kong.Vars{"workloads": strings.Join(loadgen.WorkloadNames(), ", ")})
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(args); err != nil {
		return nil, err
	}
	if u := opts.URL; u != nil && (u.Scheme != "http" || u.Hostname() == "" || strings.Trim(u.Path, "/") != "") {
		return nil, fmt.Errorf("--url must look like http://127.0.0.1:8080, not %s", u.Redacted())
	}
	if opts.MemoryGB < 0 {
		return nil, errors.New("--memory-gb cannot be negative")
	}
	return &opts, opts.config().Validate()
}

// config leaves out the addresses of processes that are yet to be started.
func (o *options) config() loadgen.Config {
	config := loadgen.Config{
		Keys:         o.Keys,
		ReplaceTable: o.ReplaceTable,
		Only:         o.Only,
		Duration:     o.Duration,
		Warmup:       o.Warmup,
		MaxExtension: o.MaxExtension,
		Rate:         o.Rate,
		Soak:         o.Soak,
	}
	if o.URL != nil {
		config.Server = net.JoinHostPort(o.URL.Hostname(), cmp.Or(o.URL.Port(), "80"))
	}
	return config
}
