package kv

import (
	"slices"
	"testing"

	"tarn/loadgen/drive"
)

func TestRowJSON(t *testing.T) {
	const want = `[{"id":90061,"name":"n90061","amount":733,"ts":"2026-01-02T01:01:03"}]`
	if got := string(Row{Key: 90061, Generation: 2}.AppendAnswer(nil)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLookupAcceptsOnlyGenerationsThatOverlapTheRequest(t *testing.T) {
	m := NewModel(1, 1)
	m.endWrite([]Row{m.BeginWrite()}, 2, 0)
	p := Lookup(m)
	p.Next(&drive.Request{})
	m.endWrite([]Row{m.BeginWrite()}, 3, 0)
	m.BeginWrite()
	for generation, allowed := range []bool{false, true, true, true, false} {
		err := p.Check(&drive.Answer{Body: Row{Generation: int64(generation)}.AppendAnswer(nil)})
		if (err == nil) != allowed {
			t.Errorf("generation %d: got %v, want allowed %t", generation, err, allowed)
		}
	}
}

func TestZipfKeysAreSkewed(t *testing.T) {
	const keys, draws = 10_000, 100_000
	m, counts := NewModel(keys, 1), make([]int, keys)
	for range draws {
		counts[m.zipfKey()]++
	}
	slices.Sort(counts)
	hottest := 0
	for _, n := range counts[keys-100:] {
		hottest += n
	}
	// ln(101) / ln(10,001) is a half.
	if share := float64(hottest) / draws; share < 0.47 || share > 0.53 {
		t.Errorf("the hottest 1%% of the keys got %.2f of the draws, want a half", share)
	}
}
