package memory

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

func fill(c *Cache[int], entries int) {
	for i := range entries {
		c.Put(fmt.Appendf(nil, "%4d", i), i+1, 6)
	}
}

func TestCachesTakeWhatIsFreeAndGiveItToWork(t *testing.T) {
	ledger := NewLedger(1000)
	first, second, work := NewCache[int](ledger, 700), NewCache[int](ledger, 700), ledger.ForWork(2000)
	expect := func(when string, want ...int64) {
		t.Helper()
		got := []int64{int64(10 * len(first.entries)), int64(10 * len(second.entries)), work.Held()}
		if fmt.Sprint(got) != fmt.Sprint(want) || first.account.Held() != want[0] {
			t.Errorf("%s: the parts hold %v, not %v", when, got, want)
		}
	}
	fill(first, 200)
	fill(second, 200)
	expect("filled", 700, 300, 0)
	if first.Get([]byte(" 199")) != 200 {
		t.Error("the newest entry has given way")
	}
	first.Put([]byte("huge"), 1, 700)
	expect("after an entry that can never fit", 700, 300, 0)
	if !work.Reserve(250) || work.Reserve(751) {
		t.Error("work gets the whole ledger and no more")
	}
	expect("beside work", 450, 300, 250)
	work.Reserve(750)
	fill(first, 1)
	expect("with all taken by work", 0, 0, 1000)
	work.Release(1000)
	fill(second, 200)
	expect("after the work", 0, 700, 0)
	second.Put([]byte(" 199"), -1, 6)
	second.DeleteFunc(func(value int) bool { return value > 0 })
	expect("with one left", 0, 10, 0)
	if limited := ledger.ForWork(5); limited.Reserve(6) || !limited.Reserve(5) {
		t.Error("an account's own limit does not hold")
	}
}

func TestTheBooksBalanceUnderConcurrentUse(t *testing.T) {
	ledger := NewLedger(1000)
	cache, work := NewCache[int](ledger, 1000), ledger.ForWork(900)
	var users sync.WaitGroup
	for seed := range uint64(4) {
		users.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 500 {
				fill(cache, random.IntN(20))
				if bytes := []int64{0, 1, 450, 900, 901}[random.IntN(5)]; work.Reserve(bytes) {
					if held := cache.account.Held(); held+bytes > 1000 {
						t.Errorf("the cache holds %d bytes beside %d of work", held, bytes)
					}
					work.Release(bytes)
				}
			}
		})
	}
	users.Wait()
	cache.DeleteFunc(func(int) bool { return true })
	if ledger.free != 1000 || ledger.work != 0 {
		t.Errorf("%d bytes are free, and work has %d", ledger.free, ledger.work)
	}
}

func TestAHolderDropsWhatIsColdest(t *testing.T) {
	ledger := NewLedger(1000)
	holder, places := NewHolder[int](ledger, 900), make([]Holding[int], 4)
	expect := func(when, want string) {
		t.Helper()
		got := ""
		for i := range places {
			if places[i].Value() != nil {
				got += fmt.Sprint(i)
			}
		}
		if count, bytes := holder.Held(); got != want || count != len(want) || bytes != int64(270*count) {
			t.Errorf("%s: %q are held, not %q, as %d values of %d bytes", when, got, want, count, bytes)
		}
	}
	// The times are set, because a coarse clock could give two uses the same.
	hold := func(i, bytes int, used int64) {
		holder.Hold(&places[i], new(i), bytes)
		places[i].used.Store(used)
	}
	hold(0, 240, -2)
	hold(1, 240, -3)
	hold(2, 240, -1)
	hold(3, 451, 0)
	expect("with one too large", "012")
	hold(3, 240, 0)
	expect("past its limit", "023")
	ledger.ForWork(1000).Reserve(200)
	expect("beside work", "23")
	holder.Hold(&places[2], places[2].Value(), 240)
	places[3].used.Store(int64(-2 * time.Hour))
	holder.DropUnused(time.Hour)
	expect("after an hour", "2")
}
