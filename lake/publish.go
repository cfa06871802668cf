package lake

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"tarn/internal/base/schema"
	"tarn/lake/delta"
)

// checkpointEvery bounds the commits that a reader replays, and that are kept for it.
const checkpointEvery = 20

// publication is the newest version of a table's Delta log.
type publication struct {
	*delta.Snapshot
	// version is -1 before the first, and so is that of checkpoint.
	version, checkpoint int64
	// part names the part that the version stands for, if that is known.
	part string
	// erasedAt is that of the last erasure which is known to have had a checkpoint after it.
	erasedAt int64
	// lastCheckpoint is what that file should hold, and storedLastCheckpoint what it does. Nil is no file.
	lastCheckpoint, storedLastCheckpoint []byte
	// broken means that readers need a new checkpoint, and damaged names those that they must not find.
	broken  bool
	damaged []string
}

// Location tells an outside reader where a table is.
func (l *Lake) Location(table schema.TableID) string {
	return l.storage.Locate(strings.TrimSuffix(tableObject(table, ""), "/"))
}

func logObject(table schema.TableID, name string) string {
	return tableObject(table, delta.LogDir+"/"+name)
}

// Publish gives each table of the installed manifest a Delta version, unless it has not changed or
// its files have yet to be rewritten, and repairs its log. retention is that of Expire. It must not be called
// concurrently with Install or Collect.
func (l *Lake) Publish(manifest *Manifest, retention time.Duration) (failures error) {
	maps.DeleteFunc(l.published, func(table schema.TableID, _ *publication) bool { return l.parts[table].name == "" })
	maps.DeleteFunc(l.plain, func(table schema.TableID, _ *plainVersions) bool { return !l.parts[table].isPlain() })
	loaded := map[schema.TableID]*publication{}
	for _, part := range manifest.Parts {
		if table := part.Definition.ID; part.hasDeltaLog() && l.published[table] == nil {
			if current, err := l.loadPublication(table); err != nil {
				failures = errors.Join(failures, l.notPublished(part, err))
			} else {
				loaded[table] = current
			}
		}
	}
	if len(loaded) > 0 {
		if err := l.checkNewest(); err != nil {
			return errors.Join(failures, fmt.Errorf("publish the tables: %w", err))
		}
		maps.Copy(l.published, loaded)
	}
	for _, part := range manifest.Parts {
		table := part.Definition.ID
		current := l.published[table]
		if current == nil || current.part == l.parts[table].name && current.erasedAt == manifest.Erasures[table].At {
			continue
		}
		next := l.nextVersion(table)
		if next == nil {
			continue
		}
		if err := l.publish(manifest, next, current, retention); err != nil {
			// A write that has failed may be stored all the same, so the log is read again.
			delete(l.published, table)
			failures = errors.Join(failures, l.notPublished(part, err))
		}
	}
	return failures
}

func (l *Lake) notPublished(part Part, cause error) error {
	return fmt.Errorf("publish table %q in %s: %w", part.Definition.Name, l.Location(part.Definition.ID), cause)
}

var errSuperseded = errors.New("a later leader has installed a manifest")

// checkNewest keeps a former leader, which has just read its successor's versions, from adding older rows
// after them. If it read the log before those were written, the next version's name is taken.
func (l *Lake) checkNewest() error {
	if !l.shared {
		return nil
	}
	position, err := l.NewestPosition()
	if err == nil && position >= l.sequence {
		return errSuperseded
	}
	return err
}

// publish writes _last_checkpoint last. Until then, a start looks at every checkpoint and finishes a repair.
func (l *Lake) publish(manifest *Manifest, next *Version, current *publication, retention time.Duration) error {
	table := next.Definition.ID
	actions, err := changesTo(current.Snapshot, manifest.Database, next.Part)
	if err != nil {
		return err
	}
	// A checkpoint is never replaced, so a repair needs a version of its own.
	if len(actions) > 0 || current.broken {
		if err := l.putCommit(table, current, next.commit, actions); err != nil {
			return err
		}
	}
	// The statistics in earlier commits may have erased values, and those commits can go only after a checkpoint.
	erasedAt := manifest.Erasures[table].At
	if behind := current.version - current.checkpoint; behind > checkpointEvery || current.broken || behind > 0 && current.erasedAt != erasedAt {
		current.ExpireTombstones(time.Now().Add(-retention))
		if err := l.putCheckpoint(table, current); err != nil {
			return err
		}
	}
	for _, name := range current.damaged {
		if err := l.remove(logObject(table, name)); err != nil {
			return err
		}
	}
	if err := l.putLastCheckpoint(table, current); err != nil {
		return err
	}
	current.part, current.erasedAt, current.broken, current.damaged = next.name, erasedAt, false, nil
	l.unstage(table)
	return nil
}

func (l *Lake) putCommit(table schema.TableID, current *publication, commit schema.Commit, actions []delta.Action) error {
	info := &delta.Info{Timestamp: time.Now().UnixMilli(), Operation: "WRITE", Engine: "tarn", TarnCommit: commit}
	content, err := delta.EncodeCommit(slices.Concat([]delta.Action{{Info: info}}, actions))
	if err != nil {
		return err
	}
	current.Apply(actions)
	current.version++
	return l.putInLog(table, delta.CommitName(current.version), content)
}

func (l *Lake) putCheckpoint(table schema.TableID, current *publication) error {
	content, err := current.EncodeCheckpoint()
	if err != nil {
		return err
	}
	current.checkpoint, current.lastCheckpoint = current.version, current.LastCheckpoint(current.version)
	return l.putInLog(table, delta.CheckpointName(current.version), content)
}

func (l *Lake) putInLog(table schema.TableID, name string, content []byte) error {
	name = logObject(table, name)
	defer l.revive(name)
	return l.put(name, content)
}

func (l *Lake) putLastCheckpoint(table schema.TableID, current *publication) (err error) {
	name := logObject(table, delta.LastCheckpointName)
	switch {
	case current.pointsToCheckpoint():
		return nil
	case current.lastCheckpoint == nil:
		err = l.remove(name)
	default:
		l.revive(name)
		if err = l.storage.Replace(name, current.lastCheckpoint); err != nil {
			err = fmt.Errorf("write %s: %w", l.storage.Locate(name), err)
		}
	}
	current.storedLastCheckpoint = current.lastCheckpoint
	return err
}

func (p *publication) pointsToCheckpoint() bool {
	return reflect.DeepEqual(p.lastCheckpoint, p.storedLastCheckpoint)
}

// changesTo returns the commit that takes a version to a part, and mends what is wrong with it.
func changesTo(from *delta.Snapshot, database uuid.UUID, part Part) (actions []delta.Action, err error) {
	protocol := protocolOf(part, from.Protocol)
	if !reflect.DeepEqual(from.Protocol, protocol) {
		actions = append(actions, delta.Action{Protocol: protocol})
	}
	metadata, err := metadataOf(database, part.Definition, protocol)
	if err != nil {
		return nil, err
	}
	if from.Metadata == nil || !sameMetadata(from.Metadata, metadata) {
		actions = append(actions, delta.Action{Metadata: metadata})
	}
	now, removed := time.Now().UnixMilli(), maps.Clone(from.Files)
	for _, file := range part.Rows.Files {
		if file.Tombstones != 0 {
			continue
		}
		add, err := addOf(file, part.Definition, now)
		if err != nil {
			return nil, err
		}
		if before := removed[add.Path]; before != nil && before.Vector.ID() == add.Vector.ID() {
			delete(removed, add.Path)
			if before.Stats == add.Stats && before.Size == add.Size && reflect.DeepEqual(before.Vector, add.Vector) {
				continue
			}
			add.Modified, add.DataChange = before.Modified, false
		}
		actions = append(actions, delta.Action{Add: add})
	}
	for _, name := range slices.Sorted(maps.Keys(removed)) {
		remove := &delta.Remove{Path: removed[name].Path, Deleted: now, DataChange: true, Vector: removed[name].Vector}
		actions = append(actions, delta.Action{Remove: remove})
	}
	return actions, nil
}

// statsStart is followed by any other members.
const statsStart = `{"numRecords":%d`

func addOf(file *File, table *schema.Table, now int64) (add *delta.Add, err error) {
	stats := file.stats
	if file.Layout != table.Layout {
		stats = delta.StatsUnder(stats, file.Rows, table.Columns, table.ColumnsAt(file.Layout))
	}
	add = &delta.Add{
		Path: path.Base(file.Name) + ".parquet", Partition: map[string]string{}, Size: file.Bytes, Modified: now,
		DataChange: true, Stats: fmt.Sprintf(statsStart, file.Rows) + stats,
	}
	if stats != "" && file.hasDeadRows() {
		add.Stats += `,"tightBounds":false`
	}
	add.Stats += "}"
	if place := file.vector.Load(); place != nil {
		add.Vector, err = delta.NewVector(path.Base(place.Name), place.Offset, place.Bytes, file.Rows-file.liveRows())
	}
	return add, err
}

// objects lists what a reader of the version may open. The protocol keeps a checkpoint's own commit too.
func (p *publication) objects(table schema.TableID) []string {
	names := []string{logObject(table, delta.LastCheckpointName), logObject(table, delta.CheckpointName(p.checkpoint))}
	for version := max(p.checkpoint, 0); version <= p.version; version++ {
		names = append(names, logObject(table, delta.CommitName(version)))
	}
	return append(names, p.dataObjects(table)...)
}

func (p *publication) dataObjects(table schema.TableID) (names []string) {
	for name, add := range p.Files {
		if names = append(names, tableObject(table, name)); add.Vector != nil {
			vector, _ := add.Vector.Path()
			names = append(names, tableObject(table, vector))
		}
	}
	return names
}

func (p Part) hasDeltaLog() bool { return p.Definition.External == nil && !p.Definition.IsState }

// isFitToRead is false for a materialized view that is half built or has failed, or is kept from such a one.
func (l *Lake) isFitToRead(table schema.TableID) bool {
	part := l.parts[table]
	if part.Definition.Materialized == nil || !part.Progress.IsAnswer() {
		return part.Definition.Materialized == nil
	}
	return !part.Definition.IsKept() || !slices.ContainsFunc(part.Definition.Materialized.Sources, func(id schema.TableID) bool { return !l.isFitToRead(id) })
}
