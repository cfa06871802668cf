package attach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/delta"
)

// ranking orders a Delta table's files by its log. Of two rows with one key, that in the later file counts.
type ranking struct {
	// live holds the files under their decoded paths, and removed those that a restore may bring back.
	live    map[string]rank
	removed map[string]removal
	// added counts the files so far.
	added int64
}

// rank is a file's number among those added, and that of the file in which its rows first came.
type rank struct{ origin, number int64 }

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.origin, b.origin), cmp.Compare(a.number, b.number))
}

type removal struct {
	rank
	version int64
}

// newRanking starts from a checkpoint, which does not say what commit added a file.
func newRanking(checkpoint *delta.Snapshot) *ranking {
	r := &ranking{live: map[string]rank{}, removed: map[string]removal{}}
	for _, add := range slices.SortedFunc(maps.Values(checkpoint.Files), byLoggedAge) {
		r.added++
		r.live[delta.DecodePath(add.Path)] = rank{r.added, r.added}
	}
	return r
}

func byLoggedAge(a, b *delta.Add) int {
	return cmp.Or(cmp.Compare(a.FirstVersion, b.FirstVersion), cmp.Compare(a.Modified, b.Modified), compareNames(a.Path, b.Path))
}

// copyingOperations write a file again with the rows that they leave alone, under dataChange=true.
var copyingOperations = []string{"DELETE", "UPDATE", "MERGE"}

// commit ranks a new file last, unless it takes the place of others in its partition: then it follows the
// last of those. A file that gets a deletion vector or is restored keeps its rank.
func (r *ranking) commit(version int64, before *delta.Snapshot, actions []delta.Action) {
	var adds []*delta.Add
	replaced := map[string]int64{}
	for _, action := range actions {
		if action.Add != nil {
			adds = append(adds, action.Add)
		}
		if action.Remove == nil {
			continue
		}
		name := delta.DecodePath(action.Remove.Path)
		if old, live := r.live[name]; live && before.Files[name].Vector.ID() == action.Remove.Vector.ID() {
			partition := partitionOf(before.Files[name])
			replaced[partition], r.removed[name] = max(replaced[partition], old.origin), removal{old, version}
			delete(r.live, name)
		}
	}
	copies := slices.Contains(copyingOperations, delta.InfoOf(actions).Operation)
	slices.SortFunc(adds, byLoggedAge)
	for _, add := range adds {
		name := delta.DecodePath(add.Path)
		if old, known := r.removed[name]; known {
			r.live[name] = old.rank
			delete(r.removed, name)
		} else if _, live := r.live[name]; !live {
			r.added++
			origin := replaced[partitionOf(add)]
			if origin == 0 || add.DataChange && !copies {
				origin = r.added
			}
			r.live[name] = rank{origin, r.added}
		}
	}
	if version%maxReplay == 0 {
		maps.DeleteFunc(r.removed, func(_ string, old removal) bool { return old.version < version-maxReplay })
	}
}

// partitionOf relies on fmt's sorting of a map's keys.
func partitionOf(add *delta.Add) string { return fmt.Sprintf("%q", add.Partition) }

// keepOrder puts some files in this order, in the places that they hold together.
func (r *ranking) keepOrder(names []string) {
	ranks := make([]rank, len(names))
	for i, name := range names {
		ranks[i] = r.live[name]
	}
	slices.SortFunc(ranks, rank.compare)
	for i, name := range names {
		r.live[name] = ranks[i]
	}
}

func (r *ranking) order() []string {
	return slices.SortedFunc(maps.Keys(r.live), func(a, b string) int { return r.live[a].compare(r.live[b]) })
}

// reranked reports whether files that stay have changed places, in a table where that can give a key to
// another row. The index takes in only rows that come and go, so it must then be built anew.
func reranked(before, next []*lake.AttachedFile) bool {
	if !slices.ContainsFunc(before, func(file *lake.AttachedFile) bool { return file.Shadowed.Count() > 0 }) {
		return false
	}
	places := make(map[schema.RowID]int, len(before))
	for place, file := range before {
		places[file.First] = place
	}
	last := 0
	for _, file := range next {
		if place, stays := places[file.First]; stays && place < last {
			return true
		} else if stays {
			last = place
		}
	}
	return false
}
