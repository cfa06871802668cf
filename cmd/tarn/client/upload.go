package client

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/textproto"
	"path/filepath"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"

	"tarn/internal/base/hive"
)

// mediaTypeOf names only the formats whose first bytes may mislead. The server recognises the rest.
func mediaTypeOf(name string) string {
	switch _, extension := dataExtension(name); extension {
	case ".csv":
		return "text/csv"
	case ".tsv":
		return "text/tab-separated-values"
	}
	return "application/octet-stream"
}

// upload is the body of a load: one file as it is, or files as the parts of a form.
type upload struct {
	files       inputs
	contentType string
	// framing holds what comes before each file, and after the last.
	framing [][]byte
	size    int64
}

// newUpload makes a form of a single file too, if the server needs its name.
func newUpload(files inputs, named bool) (*upload, error) {
	u := &upload{files: files, contentType: mediaTypeOf(files[0].name), framing: make([][]byte, len(files)+1)}
	if len(files) > 1 || named {
		if err := u.frameAsParts(); err != nil {
			return nil, err
		}
	}
	for _, file := range files {
		u.size += file.size
	}
	for _, frame := range u.framing {
		u.size += int64(len(frame))
	}
	return u, nil
}

// frameAsParts works out the framing ahead, so that the server is told the body's length.
func (u *upload) frameAsParts() error {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	for i, file := range u.files {
		if _, err := form.CreatePart(textproto.MIMEHeader{
			"Content-Disposition": {multipart.FileContentDisposition("file", filepath.ToSlash(file.name))},
			"Content-Type":        {mediaTypeOf(file.name)},
		}); err != nil {
			return err
		}
		u.framing[i] = bytes.Clone(frame.Bytes())
		frame.Reset()
	}
	err := form.Close()
	u.framing[len(u.files)], u.contentType = frame.Bytes(), form.FormDataContentType()
	return err
}

// open starts the body from its beginning. What is read of it is also written to progress.
func (u *upload) open(progress io.Writer) io.ReadCloser {
	body, pipe := io.Pipe()
	go func() { pipe.CloseWithError(u.writeTo(io.MultiWriter(pipe, progress))) }()
	return body
}

func (u *upload) writeTo(out io.Writer) error {
	for i, frame := range u.framing {
		if _, err := out.Write(frame); err != nil || i == len(u.files) {
			return err
		}
		if err := copyInput(out, u.files[i]); err != nil {
			return err
		}
	}
	return nil
}

// copyInput keeps the last byte back until the file has ended there, so that a file that is
// still being written never makes a whole request.
func copyInput(out io.Writer, file input) error {
	content, err := file.open()
	if err != nil {
		return fail(exitRefused, "%w", err)
	}
	defer content.Close()
	copied, err := io.Copy(out, io.LimitReader(content, file.size-1))
	if err != nil {
		return fail(exitRefused, "send %s: %w", file.name, err)
	}
	last := make([]byte, 2)
	n, err := io.ReadFull(content, last)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return fail(exitRefused, "%w", err)
	}
	if copied+int64(n) != file.size {
		return fail(exitRefused, "%s changed while it was being loaded; load it when it is complete", file.name)
	}
	_, err = out.Write(last[:n])
	return err
}

// fingerprints identify the contents of the files, whatever their names and order. The second
// covers the folders that fill a column too, since equal files in two of those hold different rows.
func (u *upload) fingerprints(
	progress io.Writer, fills func(hive.Partition) bool,
) (contents, withFolders string, err error) {
	var plain, placed [][]byte
	for _, file := range u.files {
		digest := sha256.New()
		if err := copyInput(io.MultiWriter(digest, progress), file); err != nil {
			return "", "", err
		}
		sum := digest.Sum(nil)
		plain = append(plain, sum)
		for _, partition := range file.partitions() {
			if fills(partition) {
				sum = fmt.Appendf(slices.Clip(sum), "%q%q%t", partition.Name, partition.Value, partition.Null)
			}
		}
		placed = append(placed, sum)
	}
	return combine(plain), combine(placed), nil
}

func combine(digests [][]byte) string {
	slices.SortFunc(digests, bytes.Compare)
	whole := sha256.Sum256(slices.Concat(digests...))
	return hex.EncodeToString(whole[:16])
}

// progress shows on a terminal how many bytes were written to it. A bar that cannot be drawn fails nothing.
type progress struct{ bar *progressbar.ProgressBar }

func (c *console) startProgress(step string, size int64) progress {
	if !c.errTerminal || size == 0 {
		return progress{}
	}
	// One byte more keeps the bar up while the server commits.
	return progress{progressbar.NewOptions64(size+1, progressbar.OptionSetWriter(c.err), progressbar.OptionSetDescription(step),
		progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())}
}

func (p progress) Write(data []byte) (int, error) {
	if p.bar != nil {
		_ = p.bar.Add(len(data))
	}
	return len(data), nil
}

func (p progress) erase() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
