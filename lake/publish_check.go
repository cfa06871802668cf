package lake

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake/delta"
)

// storedLog is a table's Delta log as an outside reader finds it.
type storedLog struct {
	publication
	table   schema.TableID
	storage Storage
	listing delta.Listing
	// present holds the table's objects.
	present map[string]bool
	// commit is that of the manifest which the newest version was made from, or 0 if that is not known.
	commit schema.Commit
	// problems says what is wrong with the log. A failure to reach it is an error instead.
	problems []error
}

// loadPublication reads older checkpoints only if a repair may be due or unfinished.
func (l *Lake) loadPublication(table schema.TableID) (*publication, error) {
	log, err := l.readLog(table)
	if err == nil && (log.broken || !log.pointsToCheckpoint()) {
		err = log.checkOlderCheckpoints()
	}
	if err != nil {
		return nil, err
	}
	return new(log.publication), nil
}

// readLog asks the storage, since other leaders and writes that seemed to fail may have changed the log.
func (l *Lake) readLog(table schema.TableID) (*storedLog, error) {
	log := &storedLog{table: table, storage: l.storage.Uncached(), present: map[string]bool{}}
	objects, err := log.storage.List(path.Clean(tableObject(table, "")))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, object := range objects {
		log.present[object] = true
		if name, inLog := strings.CutPrefix(object, logObject(table, "")); inLog && IsObject(object) {
			names = append(names, name)
		}
	}
	log.listing = delta.List(names)
	log.version, log.checkpoint = log.listing.Version, log.listing.Newest().Version
	if log.present[logObject(table, delta.LastCheckpointName)] {
		if log.storedLastCheckpoint, err = log.read(delta.LastCheckpointName); err != nil {
			return nil, err
		}
	}
	if err = log.replay(); isDamage(err) {
		log.startOver(log.version, err)
		return log, nil
	}
	return log, err
}

func isDamage(err error) bool {
	kind, _ := fault.Classify(err)
	return err != nil && kind == fault.Invalid
}

func (s *storedLog) read(name string) ([]byte, error) {
	return readObject(s.storage, logObject(s.table, name), 0, wholeObject)
}

func (s *storedLog) replay() error {
	commits, err := s.listing.CommitsAfter(s.checkpoint)
	if err != nil {
		return err
	}
	if s.Snapshot = delta.NewSnapshot(); s.checkpoint >= 0 {
		if s.Snapshot, err = s.readCheckpoint(s.checkpoint); err != nil {
			return err
		}
		s.lastCheckpoint, s.broken = s.LastCheckpoint(s.checkpoint), len(s.damaged) > 0
	}
	for _, name := range commits {
		actions, err := delta.Reader(s.read).Actions(name)
		if err != nil {
			return err
		}
		s.Apply(actions)
		s.commit = delta.InfoOf(actions).TarnCommit
	}
	if s.version < 0 {
		return nil
	}
	return s.Check()
}

// startOver gives up on a log whose files are not known. It skips a version, so that a reader who
// remembers an earlier one cannot take the next commit for all that has changed.
func (s *storedLog) startOver(after int64, problem error) {
	s.problems = append(s.problems, problem)
	s.Snapshot, s.version, s.checkpoint = delta.NewSnapshot(), after+1, s.listing.Newest().Version
	s.lastCheckpoint, s.broken = nil, true
}

// readCheckpoint notes one that is damaged. It fails only if its files are not known either.
func (s *storedLog) readCheckpoint(version int64) (*delta.Snapshot, error) {
	name := delta.CheckpointName(version)
	snapshot, err := delta.Reader(s.read).Checkpoint([]string{name})
	if err == nil {
		err = snapshot.Check()
	}
	if isDamage(err) {
		s.damaged = append(s.damaged, name)
	} else if err == nil && !isComplete(snapshot) {
		s.damaged = append(s.damaged, name)
		s.problems = append(s.problems, fmt.Errorf("%s/%s lacks %s", delta.LogDir, name, requiredFields))
	}
	return snapshot, err
}

// Release 1 left these out of the checkpoints that it wrote after a restart.
const requiredFields = "the writer's version and features, the table's ID or a file's number of rows"

func isComplete(snapshot *delta.Snapshot) bool {
	_, known := countRows(snapshot)
	return known && snapshot.Metadata.ID != "" && snapshot.Protocol.Writer != 0 && slices.Contains(snapshot.Protocol.WriterFeatures, managedFeature)
}

func countRows(snapshot *delta.Snapshot) (total int64, known bool) {
	for _, add := range snapshot.Files {
		var rows int64
		if _, err := fmt.Sscanf(add.Stats, statsStart, &rows); err != nil {
			return 0, false
		}
		if total += rows; add.Vector != nil {
			total -= add.Vector.Cardinality
		}
	}
	return total, true
}

// checkOlderCheckpoints reads those that a reader of an earlier version would pick.
func (s *storedLog) checkOlderCheckpoints() error {
	for _, checkpoint := range s.listing.Checkpoints {
		name := delta.CheckpointName(checkpoint.Version)
		if checkpoint.Version == s.checkpoint && s.lastCheckpoint != nil || slices.Contains(s.damaged, name) {
			continue
		}
		if _, err := s.readCheckpoint(checkpoint.Version); isDamage(err) {
			s.problems = append(s.problems, err)
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// CheckLog verifies a table's Delta log against the protocol and the manifest. The next Publish
// repairs what it finds. It must not be called concurrently with Install, Publish or Collect.
func (l *Lake) CheckLog(database uuid.UUID, table schema.TableID) (findings error) {
	part, installed := l.parts[table]
	if !installed || !part.hasDeltaLog() || !l.isFitToRead(table) {
		return nil
	}
	log, err := l.readLog(table)
	if err == nil {
		err = log.checkOlderCheckpoints()
	}
	if err == nil && !log.broken {
		err = log.compare(database, part, l.published[table])
	}
	if err != nil {
		return fmt.Errorf("table %q: read the Delta log in %s: %w", part.Definition.Name, l.Location(table), err)
	}
	for _, problem := range log.problems {
		l.published[table] = new(log.publication)
		const form = "table %q: the Delta log in %s: %w: %s; the next tiering round repairs it"
		finding := fmt.Errorf(form, part.Definition.Name, l.Location(table), durable.ErrDamaged, problem.Error())
		findings = errors.Join(findings, finding)
	}
	return findings
}

// compare holds the log to what this Lake has written there. If that is nil, the log may be a round
// behind the manifest, and may be from a release without _last_checkpoint.
func (s *storedLog) compare(database uuid.UUID, part installedPart, written *publication) error {
	note := func(format string, arguments ...any) {
		s.problems = append(s.problems, fmt.Errorf(format, arguments...))
	}
	current := written != nil && written.part == part.name
	if written != nil && s.version < written.version {
		s.startOver(written.version, fmt.Errorf("version %d is missing", written.version))
		return nil
	}
	if due := current && written.checkpoint >= 0; (due || s.storedLastCheckpoint != nil) && !s.pointsToAnyCheckpoint() {
		note("%s does not point to a checkpoint", delta.LastCheckpointName)
	}
	if s.version < 0 {
		return nil
	}
	changes, err := changesTo(s.Snapshot, database, part.Part)
	if err != nil {
		return err
	}
	rows, _ := countRows(s.Snapshot)
	missing := slices.DeleteFunc(s.dataObjects(s.table), func(name string) bool { return s.present[name] })
	switch {
	case !isComplete(s.Snapshot):
		note("version %d lacks %s", s.version, requiredFields)
	case len(changes) == 0:
		// The files are the manifest's, and are verified with it.
	case len(missing) > 0:
		note("version %d names %s, which is missing", s.version, slices.Min(missing))
	case current || s.commit >= part.Version && rows != int64(part.Rows.Live().GetCardinality()):
		note("version %d differs from the table", s.version)
	}
	return nil
}

// pointsToAnyCheckpoint allows what readers do: an older one, as after a crash, or another program's.
func (s *storedLog) pointsToAnyCheckpoint() bool {
	version, sound := delta.LastCheckpointVersion(s.storedLastCheckpoint)
	return sound && s.present[logObject(s.table, delta.CheckpointName(version))]
}

// NeedsRepair reports whether a Delta log has a checkpoint but no _last_checkpoint. Release 1 left
// them so, and a crash during a repair does.
func (l *Lake) NeedsRepair() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for object := range l.objects {
		if dir, name := path.Split(object); isInDeltaLog(dir) && path.Ext(name) == ".parquet" {
			if _, pointed := l.objects[dir+delta.LastCheckpointName]; !pointed {
				return true
			}
		}
	}
	return false
}
