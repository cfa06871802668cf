package systemtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	registerCount = 3
	staleBound    = 40 * time.Millisecond
	// lenientBound lets even a slow machine give stale answers.
	lenientBound = 10 * time.Second
)

// cachePaths are the values of Tarn-Cache, and slices. A history must hold an answer of each.
var cachePaths = []string{"hit", "stale", "miss", "patched", "lookup", "bypass", "slices"}

// variedRead takes a number that makes its text new, so that only slices can patch it.
const variedRead = "SELECT id, max(v) AS v FROM r WHERE v > -%d GROUP BY id"

// registers are the values of the table's rows. They are one state, so that a read of several
// must be of one commit. In an operation, 0 means that a register is not touched.
type registers [registerCount]int

// operation writes or adds to some registers, or has read some.
type operation struct {
	verb   string
	values registers
	// unknown marks a write whose reply a kill has cut off. It may or may not have happened.
	unknown bool
	varied  bool
}

var registerModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{registers{1, 1, 1}} },
	Step: func(state, input, _ any) []any {
		next, op := state.(registers), input.(operation)
		for i, value := range op.values {
			switch {
			case value == 0:
			case op.verb == "write":
				next[i] = value
			case op.verb == "add":
				next[i] += value
			case next[i] != value:
				return nil
			}
		}
		if op.unknown {
			return []any{state, next}
		}
		return []any{next}
	},
}).ToModel()

type history struct {
	server *server
	began  time.Time
	// lives is odd from just before a kill until the next process serves.
	lives, lastValue, completed atomic.Int64

	mu         sync.Mutex
	operations []porcupine.Operation
	outcomes   map[string]int
}

func (h *history) choose(random *rand.Rand) (op operation, path, body string, slack time.Duration) {
	id, value := random.IntN(registerCount), 1000*int(h.lastValue.Add(1))
	const all = "SELECT id, max(v) AS v FROM r GROUP BY id"
	switch random.IntN(17) {
	case 0, 1:
		op.values[id] = value
		return operation{verb: "write", values: op.values}, "/append/r", numbered(id, id+1, value), 0
	case 2:
		return operation{verb: "write", values: registers{value, value, value}}, "/append/r?mode=merge", numbered(0, registerCount, value), 0
	case 3:
		op.values[id] = 1
		return operation{verb: "add", values: op.values}, "/sql", fmt.Sprintf("UPDATE r SET v = v + 1 WHERE id = %d", id), 0
	case 4, 5:
		path = fmt.Sprintf("/lookup/r/%d", id)
	case 6:
		path, body = "/lookup/r", `{"keys":[0,1,2]}`
	case 7:
		path, body = "/sql", fmt.Sprintf("SELECT * FROM r WHERE id = %d", id)
	case 8:
		path, body = "/sql", all
	case 9:
		path, body = "/sql", "SELECT id, sum(v) AS v FROM r GROUP BY id"
	case 10:
		path, body = "/sql?cache=off", all
	case 11, 12:
		// A read that may be this old is an exact read that began this much earlier.
		path, body, slack = fmt.Sprintf("/sql?stale_ms=%d", staleBound.Milliseconds()), all, staleBound
	case 13:
		path, body, slack = fmt.Sprintf("/sql?stale_ms=%d", lenientBound.Milliseconds()), all, lenientBound
	case 14, 15:
		return operation{verb: "read", varied: true}, "/sql", fmt.Sprintf(variedRead, 1_000_000+value), 0
	default:
		return operation{verb: "checkpoint"}, "/sql", "CHECKPOINT", 0
	}
	return operation{verb: "read"}, path, body, slack
}

func (h *history) act(client int, random *rand.Rand) error {
	op, path, body, slack := h.choose(random)
	life, called := h.lives.Load(), time.Since(h.began)
	answer, err := h.server.send(path, body)
	returned := time.Since(h.began)
	switch {
	case err != nil && (answer.status != 0 || life%2 == 0 && life == h.lives.Load()):
		return err
	case err != nil:
		for h.lives.Load()%2 == 1 {
			time.Sleep(time.Millisecond)
		}
		if op.verb == "read" || errors.Is(err, errNotRunning) {
			return nil
		}
		op.unknown, returned = true, time.Since(h.began)
	case op.verb == "read":
		var rows []struct{ ID, V int }
		if err := json.Unmarshal([]byte(answer.body), &rows); err != nil || len(rows) != 1 && len(rows) != registerCount {
			return fmt.Errorf("%s %s gives %s", path, body, answer.body)
		}
		for _, row := range rows {
			if op.values[row.ID] = row.V; row.V == 0 {
				return fmt.Errorf("%s %s gives %s", path, body, answer.body)
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.record(client, op, answer, called, returned, slack)
	return nil
}

// record needs h.mu. It holds a read to the age that its answer admits, if that is less than the request allowed.
func (h *history) record(client int, op operation, answer reply, called, returned, slack time.Duration) {
	if age, err := time.ParseDuration(answer.header.Get("Tarn-Age-Ms") + "ms"); err == nil {
		slack = min(slack, age+time.Millisecond) // the header has whole milliseconds
	}
	h.operations = append(h.operations,
		porcupine.Operation{ClientId: client, Input: op, Call: int64(called - slack), Return: int64(returned)})
	path := answer.header.Get("Tarn-Cache")
	if op.varied && path == "patched" {
		path = "slices"
	}
	h.outcomes[path]++
	h.completed.Add(1)
}

// awaitEveryPath lets the clients go on until each way of answering has been taken.
func (h *history) awaitEveryPath(t *testing.T) {
	for _, path := range cachePaths {
		eventually(t, "an answer has come by the path "+path, func() bool {
			h.mu.Lock()
			defer h.mu.Unlock()
			return t.Failed() || h.outcomes[path] > 0
		})
	}
}

// checkHistory kills the server each time that the clients have done about perLife operations.
func checkHistory(t *testing.T, seed uint64, kills, perLife int) {
	s := serve(t, t.TempDir())
	s.sql("CREATE TABLE r (id INTEGER PRIMARY KEY, v BIGINT)")
	s.must("/append/r", numbered(0, registerCount, 1))
	h := &history{server: s, began: time.Now(), outcomes: map[string]int{}}
	var clients sync.WaitGroup
	var finished atomic.Bool
	finish := func() {
		finished.Store(true)
		h.lives.Add(h.lives.Load() % 2)
		clients.Wait()
	}
	defer finish()
	for client := range 4 {
		clients.Go(func() {
			for random := rand.New(rand.NewPCG(seed, uint64(client))); !finished.Load(); {
				if err := h.act(client, random); err != nil {
					t.Errorf("seed %d: %v", seed, err)
					return
				}
			}
		})
	}
	for life := range kills + 1 {
		if life > 0 {
			h.lives.Add(1)
			s.kill()
			s.start()
			h.lives.Add(1)
		}
		eventually(t, "the clients have got on", func() bool { return t.Failed() || h.completed.Load() > int64((life+1)*perLife) })
	}
	h.awaitEveryPath(t)
	finish()
	if result := porcupine.CheckOperationsTimeout(registerModel, h.operations, 2*time.Minute); result != porcupine.Ok {
		t.Fatalf("seed %d: the history is %s: %v", seed, result, h.operations)
	}
	run(t, 0, "check", "--url", s.url())
	t.Logf("seed %d: %d operations, %d kills; by Tarn-Cache: %v", seed, len(h.operations), kills, h.outcomes)
}

func TestHistoriesAreLinearizable(t *testing.T) {
	for seed := range uint64(2) {
		checkHistory(t, seed, 3, 250)
	}
}

func TestModelRefusesWrongHistories(t *testing.T) {
	written := porcupine.Operation{Input: operation{verb: "write", values: registers{5, 5, 0}}, Call: 0, Return: 10}
	for name, read := range map[string]porcupine.Operation{
		"a lost write":    {Input: operation{verb: "read", values: registers{1, 0, 0}}, Call: 11, Return: 12},
		"half of a write": {Input: operation{verb: "read", values: registers{5, 1, 1}}, Call: 2, Return: 3},
	} {
		if porcupine.CheckOperations(registerModel, []porcupine.Operation{written, read}) {
			t.Errorf("%s passes", name)
		}
	}
}
