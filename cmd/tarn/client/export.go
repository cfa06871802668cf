package client

import (
	"context"
	"io"
	"net/url"
	"os"
	"path/filepath"
)

// Export is the command that writes a table as plain Parquet.
type Export struct {
	Table string `arg:"" help:"A table or a view."`
	Dir   string `arg:"" help:"The directory to write. It must be missing or empty."`
	connection
}

// Help gives the examples for --help.
func (*Export) Help() string {
	return `Examples:

  tarn export users out/users`
}

// Run writes the rows of one commit.
func (e *Export) Run() error {
	return interruptible(func(ctx context.Context) error { return e.run(ctx, systemConsole()) })
}

func (e *Export) run(ctx context.Context, console *console) error {
	// A reader of the directory would take other files there for more rows.
	if entries, err := os.ReadDir(e.Dir); len(entries) > 0 || err != nil && !os.IsNotExist(err) {
		return fail(exitRefused, "%s is not an empty directory; name a new one", e.Dir)
	}
	server, err := e.connect(console)
	if err != nil {
		return err
	}
	reply, err := server.send(ctx, request{path: "/export/" + url.PathEscape(e.Table), repeatable: true})
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if err := os.MkdirAll(e.Dir, 0o777); err != nil {
		return fail(exitRefused, "%w", err)
	}
	path := filepath.Join(e.Dir, "part-0.parquet")
	err = replaceFile(path, 0o666, func(file io.Writer) error {
		shown := console.startProgress("exporting", max(0, reply.ContentLength))
		defer shown.erase()
		_, err := io.Copy(io.MultiWriter(file, shown), answerReader{reply.Body})
		return err
	})
	if err == nil {
		console.note("Wrote %s, as of commit %s.", path, reply.Header.Get("Tarn-Commit"))
	}
	return err
}
