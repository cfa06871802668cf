// Package lake keeps tables as Parquet files with deletion vectors, under a manifest.
//
// Invariants:
//   - L1: Objects never change, but for a Delta log's _last_checkpoint. A manifest is installed after
//     everything that it names.
//   - L2: The rows of a file are in ascending ID order, so a row's position is its ID's rank.
//   - L3: A row ID is live in at most one file of a Table.
//   - L4: An object is removed only when no manifest, Pin, caller of Collect or running write names it,
//     and no Delta version has for the time of retention.
//   - L5: A manifest is installed only on top of the one that its writer knows. A Lake that finds
//     another's there installs no more.
package lake

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
)

// Lake is an open lake. Install, Publish, Pin, Collect and Expire must not be called concurrently.
type Lake struct {
	// GroupRows, unless it is 0, is the size of a row group in new files.
	GroupRows int

	storage Storage
	// sequence numbers the newest manifest that is known to be stored, and author wrote it.
	sequence uint64
	author   string
	// writer is the author of the manifests that this Lake writes. No other Lake has it.
	writer string
	fenced error
	shared bool
	// root names the current manifest, which is of a commit, and installed all its objects.
	root      string
	commit    schema.Commit
	installed map[string]bool
	parts     map[schema.TableID]installedPart
	// published lacks the tables whose Delta log is yet to be read.
	published map[schema.TableID]*publication
	// plain has what is known of the versions of such tables.
	plain map[schema.TableID]*plainVersions
	// retired holds the objects that wait for Expire. expiring has them oldest first, with any that were revived.
	retired  map[string]*retiredObject
	expiring []*retiredObject
	sweptAt  time.Time

	mu sync.Mutex
	// objects holds every object, and whether a running write holds it.
	objects map[string]bool
	pins    map[*Pin]bool
}

// ownObject matches the names that tarn gives. Anything else in the lake is left alone.
var ownObject = regexp.MustCompile(`^(manifests/\d{20}\.json|tables/\d+/([\w-]+\.(parquet|ids|bin|json)|` +
	`_delta_log/(\d{20}\.(json|checkpoint\.parquet)|_last_checkpoint)))((\.\w+)?\.tmp)?$`)

// Open returns the lake with its newest manifest, which is nil if it has none.
func Open(storage Storage) (*Lake, *Manifest, error) {
	l := &Lake{
		storage: storage, writer: rand.Text(), objects: map[string]bool{}, pins: map[*Pin]bool{},
		published: map[schema.TableID]*publication{}, retired: map[string]*retiredObject{},
		plain: map[schema.TableID]*plainVersions{},
	}
	names, err := l.list()
	if err != nil {
		return nil, nil, err
	}
	hasData := slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, manifestDir) })
	if l.sequence = newestSequence(names); l.sequence == 0 && hasData {
		return nil, nil, l.damaged("manifests", "the lake has table files but no manifest")
	} else if l.sequence == 0 {
		return l, nil, nil
	}
	manifest, err := l.load(l.sequence, knownObjects{})
	return l, manifest, err
}

// list adds the objects that are stored to those that are known, and returns their names.
func (l *Lake) list() ([]string, error) {
	names, err := l.storage.List("")
	if err != nil {
		return nil, fmt.Errorf("list the lake: %w", err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !ownObject.MatchString(name) })
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		if !l.objects[name] {
			l.objects[name] = false
		}
	}
	return names, nil
}

func tableObject(table schema.TableID, name string) string {
	return fmt.Sprintf("tables/%d/%s", table, name)
}

func (l *Lake) damaged(name, problem string) error {
	return fmt.Errorf("read %s: %w: %s; restore the data directory from a backup", l.storage.Locate(name), durable.ErrDamaged, problem)
}

// create starts an object that Collect spares until it is released.
func (l *Lake) create(name string) (ObjectWriter, error) {
	l.mu.Lock()
	l.objects[name] = true
	l.mu.Unlock()
	object, err := l.storage.Create(name)
	if err != nil {
		l.release(name)
		return nil, fmt.Errorf("write %s: %w", l.storage.Locate(name), err)
	}
	return object, nil
}

func (l *Lake) release(names ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		l.objects[name] = false
	}
}

// doubtful is a failure after which an object may exist all the same.
type doubtful struct{ error }

func (d doubtful) Unwrap() error { return d.error }

func (l *Lake) put(name string, data []byte) error {
	object, err := l.create(name)
	if err != nil {
		return err
	}
	defer object.Abort()
	if _, err = object.Write(data); err == nil {
		if err = object.Commit(); err != nil {
			err = doubtful{err}
		}
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", l.storage.Locate(name), err)
	}
	return nil
}

func (l *Lake) open(name string) (Object, error) {
	object, err := l.storage.Open(name)
	return object, l.damagedIfMissing(name, err)
}

func (l *Lake) damagedIfMissing(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return l.damaged(name, "the file is missing")
	}
	return err
}

const wholeObject = math.MaxInt64

// get reads at most size bytes from offset.
func (l *Lake) get(name string, offset, size int64) ([]byte, error) {
	data, err := readObject(l.storage, name, offset, size)
	return data, l.damagedIfMissing(name, err)
}

func readObject(storage Storage, name string, offset, size int64) ([]byte, error) {
	object, err := storage.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(object, offset, size))
	return data, errors.Join(err, object.Close())
}
