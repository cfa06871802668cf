package durable

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestMakeDirSurvivesPowerLoss(t *testing.T) {
	fs := vfs.NewCrashableMem()
	for range 2 {
		if err := MakeDir(fs, "/a/b/c"); err != nil {
			t.Fatal(err)
		}
		if _, err := fs.CrashClone(vfs.CrashCloneCfg{}).Stat("/a/b/c"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMakeDirTakesPathsAsPeopleTypeThem(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"data", "./a/b", "c/d/", "."} {
		if err := MakeDir(vfs.Default, dir); err != nil {
			t.Errorf("%s: %v", dir, err)
		}
		if info, err := vfs.Default.Stat(dir); err != nil || !info.IsDir() {
			t.Errorf("%s is not a directory: %v", dir, err)
		}
	}
}

func TestFailedSyncIsReported(t *testing.T) {
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSync {
			return errorfs.ErrInjected
		}
		return nil
	}))
	if err := MakeDir(fs, "/a"); !errors.Is(err, errorfs.ErrInjected) {
		t.Errorf("got %v", err)
	}
}
