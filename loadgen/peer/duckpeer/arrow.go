package duckpeer

// The bindings have DuckDB's Arrow export only under a build tag, so it is declared here. The struct is that
// of Arrow's C data interface.

/*
#include <stdint.h>

typedef struct array {
	int64_t length, null_count, offset, n_buffers, n_children;
	const void **buffers;
	struct array **children, *dictionary;
	void (*release)(struct array *);
	void *private_data;
} array;

void duckdb_connection_get_arrow_options(void *connection, void **options);
void duckdb_destroy_arrow_options(void **options);
void *duckdb_data_chunk_to_arrow(void *options, void *chunk, array *out);
void duckdb_destroy_error_data(void **error);

static void *options_of(void *connection) {
	void *options;
	duckdb_connection_get_arrow_options(connection, &options);
	return options;
}

static void free_options(void *options) { duckdb_destroy_arrow_options(&options); }

// export_chunk makes a record batch, adds its last column, a BIGINT, to total, and returns its rows, or -1.
static int64_t export_chunk(void *options, void *chunk, int64_t *total) {
	array batch = {0};
	void *error = duckdb_data_chunk_to_arrow(options, chunk, &batch);
	duckdb_destroy_error_data(&error);
	if (!batch.release) {
		return -1;
	}
	int64_t rows = batch.length;
	const int64_t *values = batch.children[batch.n_children - 1]->buffers[1];
	for (int64_t i = 0; i < rows; i++) {
		*total += values[i];
	}
	batch.release(&batch);
	return rows;
}
*/
import "C"

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	c "github.com/duckdb/duckdb-go-bindings"
	"github.com/duckdb/duckdb-go/v2"
	"github.com/valyala/fasthttp"
)

// export has DuckDB turn a query's result into Arrow's record batches, which stay in this process. The answer
// counts their rows, and sums their last column. With stream=true the result is not gathered first.
func export(file string, call *fasthttp.RequestCtx) error {
	conn, err := connect(file)
	if err != nil {
		return err
	}
	defer c.Disconnect(&conn)
	start, execute := time.Now(), c.ExecutePrepared
	if call.QueryArgs().GetBool("stream") {
		execute = c.ExecutePreparedStreaming
	}
	var statement c.PreparedStatement
	defer c.DestroyPrepare(&statement)
	if c.Prepare(conn, string(call.PostBody()), &statement) == c.StateError {
		return errors.New(c.PrepareError(statement))
	}
	var result c.Result
	if execute(statement, &result) == c.StateSuccess {
		err = exportResult(conn, &result, call)
	}
	if message := c.ResultError(&result); message != "" {
		err = errors.New(message)
	}
	c.DestroyResult(&result)
	call.Response.Header.Set("Elapsed-Ns", strconv.FormatInt(time.Since(start).Nanoseconds(), 10))
	return err
}

func exportResult(conn c.Connection, result *c.Result, call *fasthttp.RequestCtx) error {
	if c.ColumnType(result, c.ColumnCount(result)-1) != c.TypeBigInt {
		return errors.New("the last column must be a BIGINT")
	}
	options := C.options_of(conn.Ptr)
	defer C.free_options(options)
	var rows, total C.int64_t
	for chunk := c.FetchChunk(*result); chunk.Ptr != nil; chunk = c.FetchChunk(*result) {
		exported := C.export_chunk(options, chunk.Ptr, &total)
		if c.DestroyDataChunk(&chunk); exported < 0 {
			return errors.New("a chunk could not be exported")
		}
		rows += exported
	}
	_, err := fmt.Fprintf(call, `{"n":%d,"total":%d}`, rows, total)
	return err
}

// connect reaches the database that the driver has open, which takes the driver's settings.
func connect(file string) (conn c.Connection, err error) {
	var config c.Config
	c.CreateConfig(&config)
	defer c.DestroyConfig(&config)
	c.SetConfig(config, "duckdb_api", "go")
	for name := range settings {
		c.SetConfig(config, name, settings.Get(name))
	}
	var database c.Database
	var message string
	if c.GetOrCreateFromCache(duckdb.GetInstanceCache(), file, &database, config, &message) == c.StateError {
		return conn, errors.New(message)
	}
	defer c.Close(&database)
	if c.Connect(database, &conn) == c.StateError {
		err = errors.New("cannot connect to DuckDB")
	}
	return conn, err
}
