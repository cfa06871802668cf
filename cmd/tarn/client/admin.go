package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/store"
	"tarn/internal/store/backup"
)

// Check is the command that has a server verify its data.
type Check struct{ connection }

// Run prints the findings, and fails if there are any.
func (c *Check) Run() error {
	server, err := c.connect(systemConsole())
	if err != nil {
		return err
	}
	answer, err := server.fetch(context.Background(), request{path: "/check", repeatable: true})
	if err != nil {
		return err
	}
	var report store.Report
	if err := server.decode(answer, &report); err != nil {
		return err
	}
	if report.Findings == nil {
		return fmt.Errorf("the answer from %s is not the report of a check", server.base.Redacted())
	}
	return PrintReport(&report)
}

// PrintReport prints the outcome of a check, and returns an error if it has findings.
func PrintReport(report *store.Report) error {
	for _, finding := range report.Findings {
		fmt.Println(finding)
	}
	if len(report.Findings) > 0 {
		return fmt.Errorf("the check found %s", counted(int64(len(report.Findings)), "problem"))
	}
	_, err := fmt.Printf("OK: %s, %s, commit %d\n", counted(int64(report.Tables), "table"), counted(int64(report.Files), "file"), report.Commit)
	return err
}

// Backup is the command that copies a running server's data.
type Backup struct {
	File string `arg:"" help:"The tar archive to write, or - for standard output. A file is replaced only by a whole backup."`
	connection
}

// Help gives the examples for --help.
func (*Backup) Help() string {
	return `Examples:

  tarn backup tarn.tar
  tarn backup - | zstd > tarn.tar.zst`
}

// Run verifies the backup as it arrives.
func (b *Backup) Run() error {
	console := systemConsole()
	if b.File == "-" && console.outTerminal {
		return fail(exitRefused, "a backup is binary; name a file, or send it into a pipe")
	}
	server, err := b.connect(console)
	if err != nil {
		return err
	}
	return interruptible(func(ctx context.Context) (err error) {
		var inventory *backup.Inventory
		download := func(w io.Writer) (err error) {
			inventory, err = server.download(ctx, w)
			return err
		}
		if b.File == "-" {
			err = download(console.out)
		} else {
			err = replaceFile(b.File, 0o600, download)
		}
		if err == nil {
			console.note("Backed up commit %d, in %s.", inventory.Commit, counted(int64(len(inventory.Files)), "file"))
		}
		return err
	})
}

func (s *server) download(ctx context.Context, w io.Writer) (*backup.Inventory, error) {
	reply, err := s.send(ctx, request{path: "/backup", repeatable: true})
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	copied := &failureKeeper{Reader: io.TeeReader(answerReader{reply.Body}, w)}
	inventory, err := backup.Verify(copied)
	if err == nil {
		_, err = io.Copy(io.Discard, copied)
	}
	if copied.failure != nil {
		err = copied.failure
	}
	return inventory, err
}

// failureKeeper tells a broken connection or a full disk from a backup that is damaged.
type failureKeeper struct {
	io.Reader
	failure error
}

func (k *failureKeeper) Read(buffer []byte) (int, error) {
	n, err := k.Reader.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		k.failure = err
	}
	return n, err
}

// replaceFile gives a file its name only once it is whole and durable.
func replaceFile(path string, mode os.FileMode, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fail(exitRefused, "%s is not a regular file; name one such as tarn.tar, or - for standard output", path)
	}
	file, err := os.OpenFile(path+"."+rand.Text()+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return fail(exitRefused, "write %s: %w", path, err)
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return durable.SyncDir(vfs.Default, filepath.Dir(path))
}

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
