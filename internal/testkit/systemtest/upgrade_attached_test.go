package systemtest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/durable"
)

// attachedMark stands in a fixture for the directory of its attached files, which differs in each run.
const attachedMark = "/attached-files"

// writeAttachedFiles writes two partitions, which both have the key 2.
func writeAttachedFiles(t *testing.T, dir string) {
	type visit struct {
		ID   int64  `parquet:"id"`
		Page string `parquet:"page"`
	}
	for partition, rows := range map[string][]visit{"day=2026-01-01": {{1, "a"}, {2, "old"}}, "day=2026-01-02": {{2, "new"}, {3, "c"}}} {
		check(t, os.MkdirAll(filepath.Join(dir, partition), 0o750))
		check(t, parquet.WriteFile(filepath.Join(dir, partition, "part.parquet"), rows))
	}
}

// copyAttachedFiles gives the copies the time that the fixture has stored, so that they count as unchanged.
func copyAttachedFiles(t *testing.T, fixture string) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(fixture, "attached"))); errors.Is(err, fs.ErrNotExist) {
		return dir
	}
	for _, path := range filesLike(t, dir, "*/*.parquet") {
		check(t, os.Chtimes(path, time.Time{}, time.Date(2026, 1, 3, 0, 0, 0, 0, time.UTC)))
	}
	return dir
}

// relocate changes nothing in a data directory but the path of the attached files.
func relocate(t *testing.T, dir, from, to string) {
	for _, path := range filesLike(t, dir, "lake/tables/*/table-*.json") {
		var part struct {
			Format int
			Body   json.RawMessage
		}
		stored, err := os.ReadFile(path)
		check(t, errors.Join(err, json.Unmarshal(stored, &part)))
		if !bytes.Contains(part.Body, []byte(from)) {
			continue
		}
		body := bytes.ReplaceAll(part.Body, []byte(from), []byte(to))
		stored = fmt.Appendf(nil, `{"format":%d,"crc32c":%d,"body":%s}`+"\n", part.Format, crc32.Checksum(body, durable.Castagnoli), body)
		check(t, os.WriteFile(path, stored, 0o600))
	}
}
