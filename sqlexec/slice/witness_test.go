package slice_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/slice"
)

// The small budget has slices evicted and loaded anew.
func TestAWitnessVouchesOnlyForRowsThatAreTheSame(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Store.BulkBytes = 1000 })
	type reading struct {
		ids     string
		witness slice.Witness
	}
	for seed, bytes := range []int64{1 << 20, 90 << 10} {
		name, random := fmt.Sprint("t", seed), rand.New(rand.NewPCG(uint64(seed), 1))
		s, readings, vouched := create(t, server, newSet(t, server, bytes), name, "PRIMARY KEY"), map[int]reading{}, 0
		server.SQL(insert(name, 0, 600))
		for step := range 50 {
			id, tenant := random.IntN(700), random.IntN(8)
			write := []string{
				insert(name, id, id+1), fmt.Sprintf("DELETE FROM %s WHERE id = %d", name, id),
				fmt.Sprintf("UPDATE %s SET tenant = %d WHERE id = %d", name, random.IntN(8), id),
			}[random.IntN(3)]
			server.SQL(write)
			if ids, err := s.load(fmt.Sprint(tenant), 0); err == nil {
				readings[tenant] = reading{ids, s.witness}
			}
			for tenant, r := range readings {
				if r.witness.Commit() != server.Store.Head().Commit {
					continue
				}
				query := fmt.Sprintf("SELECT id FROM %s WHERE tenant = '%d' AND ts NOT NULL ORDER BY 1", name, tenant)
				lines := strings.Fields(server.SQL(query, "cache=off", "format=csv").Body)
				if vouched++; strings.Join(lines[1:], ",") != r.ids {
					t.Fatalf("seed %d, step %d: after %s, tenant %d has\n%v, not\n%s", seed, step, write, tenant, lines, r.ids)
				}
			}
		}
		if seed == 0 && vouched < 100 {
			t.Errorf("only %d readings were vouched for", vouched)
		}
		server.SQL("ALTER TABLE " + name + " ADD COLUMN n INTEGER")
		_, _ = s.read("1", 0)
		for tenant, r := range readings {
			if commit := r.witness.Commit(); commit != 0 {
				t.Errorf("seed %d: tenant %d is vouched for at commit %d, with the slices dropped", seed, tenant, commit)
			}
		}
	}
}
