package node

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"

	"tarn/internal/base/memory"
	"tarn/internal/ingest/load"
)

func TestLoadsWaitForMemoryUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = mediumLoadBytes + 1
		all := newLoads(memory.NewLedger(LoadMemory(0)), 0)
		var running []func()
		for _, size := range []int64{large, large, mediumLoadBytes, mediumLoadBytes, smallLoadBytes} {
			leave, err := all.await(t.Context(), size)
			if running = append(running, leave); err != nil {
				t.Fatal(err)
			}
		}
		var waiters sync.WaitGroup
		for range maxWaitingLoads {
			waiters.Go(func() {
				leave, err := all.await(t.Context(), large)
				if err != nil || all.reserved() > LoadMemory(0) {
					t.Errorf("%d bytes are reserved: %v", all.reserved(), err)
					return
				}
				leave()
			})
		}
		synctest.Wait()
		if _, err := all.await(t.Context(), large); !errors.Is(err, errTooManyLoads) || all.waiting() != maxWaitingLoads {
			t.Errorf("with %d waiting, one more got %v", all.waiting(), err)
		}
		for _, leave := range running {
			leave()
		}
		if waiters.Wait(); all.reserved() != 0 {
			t.Errorf("%d bytes stay reserved", all.reserved())
		}
	})
}

func TestSmallCompressedLoadsPassLargeOnes(t *testing.T) {
	text, random := []byte("PAYMENT_ID\n"), rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		text = fmt.Appendln(text, random.Int64())
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if _, err := writer.Write(text); errors.Join(err, writer.Close()) != nil {
		t.Fatal("cannot compress")
	}
	// A load that waited would be a deadlock, which synctest reports.
	synctest.Test(t, func(t *testing.T) {
		all := newLoads(memory.NewLedger(LoadMemory(0)), 0)
		for range 2 {
			if _, err := all.await(t.Context(), mediumLoadBytes+1); err != nil {
				t.Fatal(err)
			}
		}
		for _, sent := range [][]byte{packed.Bytes(), text} {
			body := &upload{loads: all, source: bytes.NewReader(sent), length: int64(len(sent)), spool: load.Spool{Dir: t.TempDir()}}
			got, err := io.ReadAll(body)
			if held := all.medium.account.Held(); err != nil || !bytes.Equal(got, sent) || held != int64(len(text))*mediumLoadGrowth {
				t.Errorf("%d of %d bytes were read, with %d reserved: %v", len(got), len(sent), held, err)
			}
			body.close()
		}
	})
}
