package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/fault"
	"tarn/internal/store/backup"
	"tarn/internal/store/datadir"
	"tarn/tail"
)

// fileOf returns the path of a table's first file of rows, or of tombstones.
func fileOf(s *Store, root, name string, tombstones bool) string {
	for _, file := range tableOf(s, name).lake.Files {
		if file.Tombstones != 0 == tombstones {
			return root + "/lake/" + file.Name + ".parquet"
		}
	}
	return ""
}

// withDamage opens a store without an index, whose table "bad" has a damaged file, and in the log puts
// and deletes of keys that are in that file.
func withDamage(t *testing.T, fs vfs.FS, versioned bool) (s *Store, m model, path string) {
	s, m = open(t, fs), model{}
	m.do(t, s, create("bad", true, versioned), create("good", true, false), write(0, span("bad", Upsert, 0, 10, 5)), checkpoint,
		write(0, span("bad", Upsert, 20, 23, 5)), checkpoint,
		write(1, span("bad", Upsert, 5, 15, 6)), write(0, span("bad", Upsert, 3, 7, 7).deleting()))
	path = fileOf(s, dataDir, "bad", false)
	check(t, s.Close())
	flip(t, fs, path, 9)
	check(t, fs.RemoveAll(dataDir+"/derived"))
	return open(t, fs), m, path
}

func TestDamagedTableHoldsUpNoOther(t *testing.T) {
	fs := vfs.NewMem()
	s, m, path := withDamage(t, fs, false)
	check(t, s.Close())
	config := configOn(fs)
	// The damaged table's entries alone would fill the backlog.
	config.BacklogRows, config.TierEvery = 10, time.Hour
	s, err := Open(config)
	check(t, err)
	for version := range int64(20) {
		m.do(t, s, write(0, span("good", Upsert, 0, 20, version)))
	}
	m.do(t, s, write(0, span("good", Upsert, 0, 60, 20)))
	small, bulk := write(0, span("bad", Upsert, 0, 1, 9)), write(0, span("bad", Upsert, 0, 60, 9))
	for _, err := range []error{small.run(s), bulk.run(s), s.Tiering.Checkpoint()} {
		text := fmt.Sprint(err)
		if kindOf(err) != fault.Unavailable || !strings.Contains(text, path) || !strings.Contains(text, "drop the table") {
			t.Errorf("the damaged table gives %v", err)
		}
	}
	if segments := filesUnder(t, fs, dataDir+"/log"); len(segments) != 1 || len(readFile(t, fs, segments[0])) > 48 {
		t.Errorf("the log is not empty: %v", segments)
	}
	check(t, s.Close())

	s = open(t, fs)
	if err := s.Tiering.Checkpoint(); err == nil {
		t.Error("a restart forgets the parked writes")
	}
	flip(t, fs, path, 9)
	m.do(t, s, checkpoint)
	expect(t, s, "with the file put back", m.String())
	if parked := tableOf(s, "bad").parked; parked.files != nil || s.Head().TailRows > 0 {
		t.Errorf("%v is still parked", parked)
	}
	check(t, s.Close())
}

func TestParkedWritesOutlastEveryCrash(t *testing.T) {
	t.Parallel()
	d, random := newDisk(vfs.NewCrashableMem()), rand.New(rand.NewPCG(1, 1))
	s, m, path := withDamage(t, d, false)
	for i, image := range d.crashes(random, func() { check(t, s.Tiering.round()) }) {
		flip(t, image, path, 9)
		expectOnOpening(t, image, fmt.Sprint("parking, crash ", i), m.String())
	}
	// The log has the newer part of the tail that the next round tiers, and not the parked part.
	flip(t, d, path, 9)
	tableOf(s, "bad").shared.rebuildFailure.Store(nil)
	check(t, s.indexer.mend())
	m.do(t, s, write(0, span("bad", Upsert, 30, 32, 8)))
	for i, image := range d.crashes(random, func() { m.do(t, s, checkpoint) }) {
		expectOnOpening(t, image, fmt.Sprint("tiering, crash ", i), m.String())
	}
	check(t, s.Close())
}

func TestParkedWritesOutlastAnAlter(t *testing.T) {
	fs := vfs.NewMem()
	s, m, path := withDamage(t, fs, true)
	check(t, s.Tiering.round())
	m.do(t, s, alter("bad", 7, true))
	check(t, errors.Join(s.Tiering.round(), s.Close()))
	flip(t, fs, path, 9)
	expectOnOpening(t, fs, "with the file put back", m.String())
}

func TestParkedWritesAreInABackup(t *testing.T) {
	fs, restored := vfs.NewMem(), vfs.NewMem()
	s, m, path := withDamage(t, fs, true)
	if _, err := takeBackup(s); !errors.Is(err, durable.ErrDamaged) {
		t.Fatalf("a backup gives %v", err)
	}
	flip(t, fs, path, 9)
	tableOf(s, "bad").shared.rebuildFailure.Load().retryAt = time.Now().Add(time.Hour)
	taken, err := takeBackup(s)
	check(t, err)
	var archive bytes.Buffer
	check(t, taken.WriteTar(&archive))
	taken.Close()
	_, err = backup.Restore(ctx, datadir.Dir{FS: restored, Path: dataDir}, &archive)
	check(t, errors.Join(err, s.Close()))
	expectOnOpening(t, restored, "after the restore", m.String())
}

func TestDamagedTableCanBeReplacedOrDropped(t *testing.T) {
	for _, versioned := range []bool{false, true} {
		for _, remedy := range []step{drop("bad"), write(0, span("bad", Replace, 12, 18, 1))} {
			fs := vfs.NewMem()
			s, m, _ := withDamage(t, fs, versioned)
			check(t, s.Tiering.round())
			// Only the damaged file has the versions of these.
			for id := range int64(3) {
				delete(m["bad"].rows, id)
			}
			m.do(t, s, remedy)
			if m["bad"] != nil {
				m.do(t, s, write(0, span("bad", Upsert, 0, 25, 4)))
			}
			m.do(t, s, checkpoint)
			expect(t, s, remedy.name, m.String())
			check(t, s.Close())
			expectOnOpening(t, fs, remedy.name+", then a restart", m.String())
		}
	}
}

func TestReplaceTakesVersionsFromTheIndexIfAFileIsDamaged(t *testing.T) {
	for _, tombstones := range []bool{false, true} {
		c, m := newTestCluster(t), model{}
		s := c.leader.Store
		m.do(t, s, create("t", true, true), write(0, span("t", Upsert, 0, 10, 5)),
			write(0, span("t", Upsert, 0, 3, 6).deleting()), checkpoint)
		flip(t, c.lake, fileOf(s, "", "t", tombstones), 9)
		m.do(t, s, write(0, span("t", Replace, 8, 12, 7)))
		follower := c.nodes[1]
		for _, entry := range c.entries {
			check(t, follower.Follower.Apply(ctx, entry))
		}
		m.do(t, s, checkpoint)
		follower.position = c.leader.Head().Position - 1
		c.catchUp(follower)
		check(t, errors.Join(follower.Follower.CatchUp(), follower.Tiering.Checkpoint()))
		c.verify(c.leader, m, "on the leader")
		c.verify(follower, m, "on a follower")
	}
}

func TestNodesAgreeOnParkedWrites(t *testing.T) {
	c, m := newTestCluster(t), model{}
	sound, fresh, late := c.nodes[0], c.nodes[1], c.nodes[2]
	m.do(t, sound.Store, story[:6]...)
	path := fileOf(sound.Store, "", "keyed", false)
	flip(t, c.lake, path, 9)
	check(t, fresh.Close())
	c.start(fresh)
	c.depose(0)
	c.elect(fresh)
	m.do(t, fresh.Store, write(0, span("plain", Upsert, 50, 55, 1)))
	check(t, fresh.Tiering.round())
	if tableOf(fresh.Store, "keyed").parked.files == nil {
		t.Fatal("nothing is parked")
	}
	c.catchUp(sound)
	check(t, sound.Follower.CatchUp())
	flip(t, c.lake, path, 9)
	_, err := late.Follower.Reload(0)
	check(t, err)
	late.position = fresh.Head().Position - 1
	c.verify(sound, m, "on a follower that has its index")
	c.verify(late, m, "on a follower that has reloaded")
	c.depose(0)
	c.elect(sound)
	m.do(t, sound.Store, checkpoint)
	for _, n := range c.nodes {
		c.catchUp(n)
		check(t, errors.Join(n.Follower.CatchUp(), n.Tiering.Checkpoint()))
		c.verify(n, m, "once they are tiered")
	}
}

func TestFollowerKeepsWritesThatAreParkedAfterTheyWereTiered(t *testing.T) {
	c, m := newTestCluster(t), model{}
	leader, follower := c.nodes[0], c.nodes[1]
	m.do(t, leader.Store, story[:6]...)
	path := fileOf(leader.Store, "", "keyed", false)
	// The manifest is announced, but the leader's index does not take it in and cannot be rebuilt.
	c.fault = func(entry tail.SharedEntry) (bool, error) {
		if bytes.Contains(entry.Note, []byte("installed")) {
			leader.Head().base.index.Condemn(durable.ErrDamaged)
		}
		return true, nil
	}
	if leader.Tiering.tier() == nil {
		t.Fatal("the damaged index takes the round in")
	}
	c.fault = nil
	c.catchUp(follower)
	check(t, follower.Follower.CatchUp())
	c.verify(follower, m, "once they are tiered")
	flip(t, c.lake, path, 9)
	check(t, leader.Tiering.round())
	if tableOf(leader.Store, "keyed").parked.files == nil {
		t.Fatal("nothing is parked")
	}
	flip(t, c.lake, path, 9)
	c.depose(0)
	c.elect(follower)
	m.do(t, follower.Store, write(0, span("keyed", Upsert, 11, 14, 3)), checkpoint)
	c.verify(follower, m, "on the next leader")
	fresh := c.nodes[2]
	check(t, fresh.Close())
	c.start(fresh)
	c.verify(fresh, m, "in the lake")
}

func TestCompactionAndExpiryGoRoundADamagedFile(t *testing.T) {
	fs, m := vfs.NewMem(), model{}
	s := open(t, fs)
	m.do(t, s, create("first", true, true), create("second", true, true))
	for id := range int64(9) {
		m.do(t, s, write(0, span("first", Upsert, id, id+1, 1)), checkpoint)
	}
	m.do(t, s, write(0, span("first", Upsert, 20, 22, 1).deleting(), span("second", Upsert, 20, 22, 1).deleting()), checkpoint)
	flip(t, fs, fileOf(s, dataDir, "first", false), 9)
	flip(t, fs, fileOf(s, dataDir, "first", true), 9)
	for _, work := range []step{compact, expire} {
		if err := work.run(s); !errors.Is(err, durable.ErrDamaged) {
			t.Errorf("%s gives %v", work.name, err)
		}
	}
	m.do(t, s, checkpoint)
	if files := tableOf(s, "second").lake.Files; len(files) > 0 {
		t.Errorf("the other table's tombstones stay in %v", files)
	}
	m.do(t, s, compact, expire)
	if files := tableOf(s, "first").lake.Files; len(files) != 3 {
		t.Errorf("the sound files are not merged: %v", files)
	}
	check(t, s.Close())
}

func TestFailureToPublishHoldsUpNoWriter(t *testing.T) {
	d, m := newDisk(vfs.NewCrashableMem()), model{}
	config := configOn(d)
	config.BacklogRows, config.TierEvery = 10, time.Hour
	s, err := Open(config)
	check(t, err)
	d.during(refuseUnder(dataDir+"/lake/tables/1/_delta_log"), func() {
		m.do(t, s, story[:3]...)
		for version := range int64(20) {
			m.do(t, s, write(0, span("versioned", Upsert, 0, 20, version)))
		}
		if err := s.Tiering.Checkpoint(); kindOf(err) != fault.DiskFull {
			t.Errorf("a checkpoint gives %v", err)
		}
	})
	check(t, s.Close())
}
