//go:build external

package flight_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"tarn/serve/flight"
)

// pyarrowExample is the one in the manual, for this server.
func (f *fixture) pyarrowExample() string {
	page := string(must(os.ReadFile("../../docs/flight.md"))(f.t))
	example := regexp.MustCompile("(?s)## pyarrow.*?```python\n(.*?)```").FindStringSubmatch(page)[1]
	return strings.ReplaceAll(example, "127.0.0.1:32010", f.addr)
}

func (f *fixture) python(program string) string {
	f.t.Helper()
	// Arrow's threads may abort a Python that is shutting down.
	command := exec.CommandContext(f.t.Context(), "python3", "-c", program+"\nimport os, sys; sys.stdout.flush(); os._exit(0)")
	command.Stderr = f.t.Output()
	return string(must(command.Output())(f.t))
}

func withTheManualsToken(c *flight.Config) { c.AdminToken = "TOKEN" }

func TestExternalPyarrowExample(t *testing.T) {
	f := start(t, withTheManualsToken)
	example, want := f.pyarrowExample(), ""
	for _, comment := range regexp.MustCompile(`(?m)^print.*  # (.*)$`).FindAllStringSubmatch(example, -1) {
		want += comment[1] + "\n"
	}
	equal(t, f.python(example), want)
	f.holds("FROM users", `[{"id":1,"name":"Ada"}]`)
}

func TestExternalPyarrow(t *testing.T) {
	f := start(t, withTheManualsToken)
	f.python(f.pyarrowExample() + `
import datetime as dt, decimal, uuid

def put(name, table, compression=None, **terms):
    call = flight.FlightCallOptions(headers=[login] + [(b"tarn-" + k.encode(), v.encode()) for k, v in terms.items()],
                                    write_options=pa.ipc.IpcWriteOptions(compression=compression))
    writer, _ = client.do_put(flight.FlightDescriptor.for_path(name), table.schema, call)
    with writer:
        writer.write_table(table)

def get(query):
    info = client.get_flight_info(flight.FlightDescriptor.for_command(query), options())
    table = client.do_get(info.endpoints[0].ticket, options()).read_all()
    assert table.schema.equals(info.schema), (table.schema, info.schema)
    return table

def refused(words, call, *arguments, **terms):
    try:
        call(*arguments, **terms)
    except pa.ArrowException as error:
        assert words in str(error), error
    else:
        raise AssertionError(words)

login = client.authenticate_basic_token("anyone", "TOKEN")
refused("missing or wrong", client.authenticate_basic_token, "anyone", "wrong")

moment = dt.datetime(2026, 1, 2, 3, 4, 5, 6)
values = [(True, pa.bool_()), (decimal.Decimal("-1.50"), pa.decimal128(9, 2)), (0.5, pa.float32()), (0.1, pa.float64()),
    (moment.date(), pa.date32()), (moment.time(), pa.time64("us")), (moment, pa.timestamp("us")), (moment, pa.timestamp("us", "UTC")),
    ("é", pa.string()), (b"\0\xff", pa.binary()), (uuid.uuid4().bytes, pa.uuid()), ('{"a":1}', pa.json_()),
    (pa.MonthDayNano([1, 2, 3000]), pa.month_day_nano_interval()), ([1, None], pa.list_(pa.int32())),
    ({"a": "x"}, pa.struct([("a", pa.string())])), ([("k", 1)], pa.map_(pa.string(), pa.int64()))]
values += [(7, pa.type_for_alias(f"{sign}int{bits}")) for sign in ("", "u") for bits in (8, 16, 32, 64)]
sent = pa.table({f"c{i}": pa.array([value, None], kind) for i, (value, kind) in enumerate(values)})
put("every", sent, create="true")
assert get("FROM every ORDER BY c0").equals(sent), get("FROM every")

# One batch of 16 MB, with a dictionary, and compressed.
words = pa.array(["a", "b"] * 1_000_000).dictionary_encode()
large = pa.table({"n": pa.array(range(len(words))), "word": words})
put("large", large, create="true")
put("large", large, compression="zstd")
assert get("FROM large").num_rows == 4_000_000
assert get("SELECT count(DISTINCT n) n FROM large WHERE word = 'b'").to_pylist() == [{"n": 1_000_000}]

refused("42P01", put, "nowhere", rows)
refused("nothing was written", put, "users", rows, end="done")
assert [info.descriptor.path for info in client.list_flights(options=options())] == [[b"every"], [b"large"], [b"users"]]
`)
	f.holds("FROM users", `[{"id":1,"name":"Ada"}]`)
}
