package systemtest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tarn/internal/testkit/s3test"
)

func TestLakeInASharedDirectory(t *testing.T) {
	dir, shared, next := t.TempDir(), t.TempDir(), t.TempDir()
	s := serve(t, dir, "--lake", shared)
	s.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v BIGINT); INSERT INTO t VALUES (1, 1); CHECKPOINT; INSERT INTO t VALUES (2, 2)")
	s.kill()
	filesLike(t, shared, "tables/1/*.parquet")
	expectIn(t, run(t, 1, "serve", "--data", dir, "--addr", "127.0.0.1:0"), "start with --lake "+shared)
	expectIn(t, run(t, 1, "serve", "--data", dir, "--addr", "127.0.0.1:0", "--lake", "gs://bucket/l"), "--lake takes s3://")
	expectIn(t, run(t, 0, "check", "--data", dir), "OK: 1 table")
	s.start()
	expectIn(t, s.sql("SELECT count(*) AS n FROM t"), `{"n":2}`)
	s.sql("CHECKPOINT")
	s.kill()

	expectIn(t, run(t, 1, "serve", "--data", next, "--addr", "127.0.0.1:0", "--lake", shared), "--take-over")
	run(t, 0, "restore", "--take-over", "--data", next, "--lake", shared)
	expectIn(t, serve(t, next, "--lake", shared).sql("SELECT count(*) AS n FROM t"), `{"n":2}`)
}

func TestRestoreIntoABucketAndCheckIt(t *testing.T) {
	bucket, dir, archive := s3test.Start(t), t.TempDir(), filepath.Join(t.TempDir(), "tarn.tar")
	check(t, os.WriteFile(archive, []byte(serveNumbers(t, t.TempDir()).must("/backup", "")), 0o600))
	outputOf := func(arguments ...string) string {
		cmd := command(arguments...)
		cmd.Env = append(cmd.Env, bucket.Environ()...)
		output, _ := cmd.CombinedOutput() // The output says how it went.
		return string(output)
	}
	expectIn(t, outputOf("restore", archive, "--data", dir, "--lake", "s3://bucket/l"), "Restored commit 2")
	expectIn(t, outputOf("check", "--data", dir), "OK: 1 table")
	keys := bucket.Keys()
	file := keys[slices.IndexFunc(keys, func(key string) bool { return strings.HasSuffix(key, ".parquet") })]
	bucket.Put(file, []byte("damaged"))
	expectIn(t, outputOf("check", "--data", dir), "s3://bucket/"+file+": stored data is damaged")
}
