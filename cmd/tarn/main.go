// Command tarn is the server and its command-line client.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"

	"tarn/cmd/tarn/client"
	"tarn/sqlexec"
)

type commands struct {
	Serve   serveCommand   `cmd:"" help:"Run the server."`
	Load    client.Load    `cmd:"" help:"Load files into a table, and create it if it is missing."`
	SQL     client.SQL     `cmd:"" name:"sql" help:"Run SQL, or open a shell."`
	Get     client.Get     `cmd:"" help:"Look up a row by its key."`
	Tables  client.Tables  `cmd:"" help:"List the tables."`
	Sources client.Sources `cmd:"" help:"List the sources, with their state and lag."`
	Attach  client.Attach  `cmd:"" help:"Serve Parquet files, or a Delta or Iceberg table, where they lie."`
	Refresh client.Refresh `cmd:"" help:"Bring attached tables up to date with their files."`
	Export  client.Export  `cmd:"" help:"Write a table as plain Parquet."`
	Token   tokenCommand   `cmd:"" help:"Sign a tenant's token, for trying endpoints."`
	Check   checkCommand   `cmd:"" help:"Verify the stored data."`
	Backup  client.Backup  `cmd:"" help:"Copy a running server's data into a tar archive."`
	Restore restoreCommand `cmd:"" help:"Make a data directory from a backup."`
	Version versionCommand `cmd:"" help:"Print the version."`
}

func main() {
	parser := kong.Must(&commands{}, kong.Name("tarn"),
		kong.Description("tarn serves a data lake to apps and dashboards: durable writes, lookups by key and cached SQL."))
	arguments := os.Args[1:]
	if len(arguments) == 0 {
		arguments = []string{"--help"}
	}
	command, err := parser.Parse(arguments)
	parser.FatalIfErrorf(err)
	if err := command.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "tarn:", err)
		os.Exit(client.ExitCode(err))
	}
}

type versionCommand struct{}

func (versionCommand) Run() error {
	fmt.Printf("tarn %s (%s, DuckDB %s)\n", version(), runtime.Version(), sqlexec.Version())
	return nil
}

// version is what the Go toolchain has stamped from the repository.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
