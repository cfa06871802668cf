package attach_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// modelFile is a file of rows (id, n), where id -1 is NULL. A wide one has a third column.
type modelFile struct {
	partition, age int
	rows           [][2]int
	wide           bool
}

func (f *modelFile) query() string {
	rows := []string{"(0, 0)"}
	for _, row := range f.rows {
		rows = append(rows, fmt.Sprintf("(nullif(%d, -1), %d)", row[0], row[1]))
	}
	return fmt.Sprintf("SELECT id, n%s FROM (VALUES %s) v(id, n) WHERE n > 0", map[bool]string{true: ", -n AS minus"}[f.wide], strings.Join(rows, ", "))
}

// expected applies the rule for keys to the files.
func expected(files map[string]*modelFile) (rows string, duplicates, nulls int64) {
	ranked := slices.SortedFunc(maps.Values(files), func(a, b *modelFile) int { return cmp.Or(a.partition-b.partition, a.age-b.age) })
	anyWide := slices.ContainsFunc(ranked, func(f *modelFile) bool { return f.wide })
	byKey := map[int]string{}
	for _, file := range ranked {
		for _, row := range file.rows {
			if row[0] < 0 {
				nulls++
				continue
			}
			if byKey[row[0]] != "" {
				duplicates++
			}
			minus := map[bool]string{true: `,"minus":null`}[anyWide]
			if file.wide {
				minus = fmt.Sprintf(`,"minus":%d`, -row[1])
			}
			byKey[row[0]] = fmt.Sprintf(`{"id":%d,"n":%d,"p":%d%s}`, row[0], row[1], file.partition, minus)
		}
	}
	var list []string
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		list = append(list, byKey[key])
	}
	return "[" + strings.Join(list, ",") + "]", duplicates, nulls
}

func TestRandomChangesToFiles(t *testing.T) {
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			l, random := startLake(t), rand.New(rand.NewPCG(seed, 6))
			files, serial := map[string]*modelFile{}, 0
			write := func(partition, number int, wide bool) {
				serial++
				file := &modelFile{partition: partition, age: serial, wide: wide}
				for range random.IntN(8) {
					serial++
					file.rows = append(file.rows, [2]int{random.IntN(20) - 1, serial})
				}
				name := fmt.Sprintf("t/p=%d/%d.parquet", partition, number)
				files[name] = file
				l.write(name, file.query())
			}
			write(0, 0, false)
			l.Attach("t", l.path("t"), "id")
			l.Must("POST", "/attach/copied", `{"path":"`+l.path("t")+`","key":["id"],"copy":true}`)
			for range 40 {
				for range 1 + random.IntN(3) {
					if names := slices.Sorted(maps.Keys(files)); len(names) > 1 && random.IntN(5) < 2 {
						name := names[random.IntN(len(names))]
						delete(files, name)
						l.remove(name)
					} else {
						write(random.IntN(3), random.IntN(3), random.IntN(6) == 0)
					}
				}
				want, duplicates, nulls := expected(files)
				for _, table := range []string{"t", "copied"} {
					if got := l.refresh(table); got.DuplicateKeys != duplicates || got.NullKeys != nulls {
						t.Fatalf("got %+v, want %d duplicates and %d NULLs", got.Status, duplicates, nulls)
					}
				}
				switch random.IntN(10) {
				case 0:
					l.Restart()
				case 1:
					l.SQL("CHECKPOINT")
					l.Restart()
				case 2:
					l.restartWithoutDerived()
				}
				l.expect("/lookup/t?prefix=true", want)
				l.expect("FROM t ORDER BY id", want)
				l.expect("FROM copied ORDER BY id", want)
			}
			if report := l.Must("GET", "/check", "").Body; !strings.Contains(report, `"findings":[]`) {
				t.Error(report)
			}
		})
	}
}
