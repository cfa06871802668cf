package duck

/*
#include <stdlib.h>
extern void tarnGuardBind(void *info);
extern void tarnGuardRun(void *info, void *input, void *output);
extern void *tarnGuardCopySite(void *site);
extern void tarnGuardDrop(void *extra);
*/
import "C"

import (
	"errors"
	"runtime/cgo"
	"sync/atomic"
	"unsafe"

	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/fault"
)

// Type is the type of a guard's parameter.
type Type = c.Type

// The types that guards take.
const (
	Any         = c.TypeAny
	Integer     = c.TypeInteger
	BigInt      = c.TypeBigInt
	Varchar     = c.TypeVarchar
	Timestamp   = c.TypeTimestamp
	TimestampTZ = c.TypeTimestampTZ
	Interval    = c.TypeInterval
)

// Guard is a scalar function that returns one of its arguments as it is, unless a Meter objects to their cost.
type Guard struct {
	Name      string
	Overloads []Overload
	// Cost is given a batch of rows. It may be called from several threads at once.
	Cost func(arguments []Argument, rows int) float64
}

// Overload is one signature of a Guard.
type Overload struct {
	Types []Type
	// Variadic adds any number of arguments of any type.
	Variadic bool
	Returns  int
}

// Meter counts the costs of a connection's statement. It must be safe for concurrent use.
type Meter interface {
	// Charge is told the cost of one batch. site stands for the place of the call in the statement.
	Charge(guard string, site uint64, cost float64) error
	// Refusal returns the error of an earlier Charge, or nil.
	Refusal() error
	// Reset is called when the statement's values are gone.
	Reset()
}

// Spelling changes the text of each statement before DuckDB reads it, and the names of its columns after.
type Spelling struct{ Statement, Column func(string) string }

func unchanged(text string) string { return text }

// AddGuards registers guards. It must come before any connection, each of which gets a meter.
func (db *DB) AddGuards(guards []Guard, newMeter func() Meter, spelling Spelling) error {
	db.newMeter, db.spelling = newMeter, spelling
	conn, err := db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, guard := range guards {
		set, state := c.CreateScalarFunctionSet(guard.Name), c.StateSuccess
		for _, overload := range guard.Overloads {
			function := newGuardFunction(&registered{db, guard, overload})
			state = max(state, c.AddScalarFunctionToSet(set, function))
			c.DestroyScalarFunction(&function)
		}
		state = max(state, c.RegisterScalarFunctionSet(conn.handle, set))
		if c.DestroyScalarFunctionSet(&set); state != c.StateSuccess {
			return errors.New("DuckDB refuses the function " + guard.Name)
		}
	}
	return nil
}

// registered is an overload of a guard in one instance.
type registered struct {
	db *DB
	Guard
	Overload
}

func newGuardFunction(r *registered) c.ScalarFunction {
	function := c.CreateScalarFunction()
	withType := func(typ Type, use func(c.ScalarFunction, c.LogicalType)) {
		logical := c.CreateLogicalType(typ)
		use(function, logical)
		c.DestroyLogicalType(&logical)
	}
	c.ScalarFunctionSetName(function, r.Name)
	for _, typ := range r.Types {
		withType(typ, c.ScalarFunctionAddParameter)
	}
	if r.Variadic {
		withType(Any, c.ScalarFunctionSetVarargs)
	}
	withType(r.Types[r.Returns], c.ScalarFunctionSetReturnType)
	// Another argument's NULL must not make the result NULL.
	c.ScalarFunctionSetSpecialHandling(function)
	c.ScalarFunctionSetExtraInfo(function, inC(cgo.NewHandle(r)), C.tarnGuardDrop)
	c.ScalarFunctionSetBind(function, C.tarnGuardBind)
	c.ScalarFunctionSetFunction(function, C.tarnGuardRun)
	return function
}

// inC copies a value without pointers to memory that C frees.
func inC[T any](value T) unsafe.Pointer {
	memory := C.malloc(C.size_t(unsafe.Sizeof(value)))
	*(*T)(memory) = value
	return memory
}

// callSite is one call of a guard in a statement.
type callSite struct{ connection, serial uint64 }

var callSites atomic.Uint64

func connectionID(client c.ClientContext) uint64 {
	defer c.DestroyClientContext(&client)
	return uint64(c.ClientContextGetConnectionId(client))
}

//export tarnGuardBind
func tarnGuardBind(pointer unsafe.Pointer) {
	info := c.BindInfo{Ptr: pointer}
	var client c.ClientContext
	c.ScalarFunctionGetClientContext(info, &client)
	c.ScalarFunctionSetBindData(info, inC(callSite{connectionID(client), callSites.Add(1)}), C.free)
	c.ScalarFunctionSetBindDataCopy(info, C.tarnGuardCopySite)
}

//export tarnGuardCopySite
func tarnGuardCopySite(site unsafe.Pointer) unsafe.Pointer { return inC(*(*callSite)(site)) }

//export tarnGuardDrop
func tarnGuardDrop(extra unsafe.Pointer) {
	(*cgo.Handle)(extra).Delete()
	C.free(extra)
}

//export tarnGuardRun
func tarnGuardRun(pointer, input, output unsafe.Pointer) {
	info, chunk := c.FunctionInfo{Ptr: pointer}, c.DataChunk{Ptr: input}
	r := (*cgo.Handle)(c.ScalarFunctionGetExtraInfo(info)).Value().(*registered)
	site, result := *(*callSite)(c.ScalarFunctionGetBindData(info)), c.Vector{Ptr: output}
	conn := r.db.connOf(site)
	switch err := r.charge(conn, site, chunk); {
	case err == nil:
		c.VectorReferenceVector(result, c.DataChunkGetVector(chunk, c.IdxT(r.Returns)))
	case conn != nil && conn.preparing.Load() && conn.meter.Refusal() != nil:
		// After an error the optimiser would try each call around this one, and copy the large constants each
		// time. A NULL ends that, and prepare reports the refusal.
		c.VectorEnsureValidityWritable(result)
		for row := range c.DataChunkGetSize(chunk) {
			c.ValiditySetRowInvalid(c.VectorGetValidity(result), row)
		}
	default:
		c.ScalarFunctionSetError(info, err.Error())
	}
}

// connOf returns nil for a connection that DuckDB has made for itself.
func (db *DB) connOf(site callSite) *Conn {
	found, _ := db.conns.Load(site.connection)
	conn, _ := found.(*Conn)
	return conn
}

func (r *registered) charge(conn *Conn, site callSite, chunk c.DataChunk) (err error) {
	// A panic cannot unwind through DuckDB.
	defer fault.Recover(&err)
	if conn == nil {
		conn = &Conn{meter: r.db.newMeter()}
		defer conn.resetMeter()
	}
	if err := conn.meter.Refusal(); err != nil {
		return err
	}
	arguments := make([]Argument, c.DataChunkGetColumnCount(chunk))
	for i := range arguments {
		arguments[i] = newArgument(c.DataChunkGetVector(chunk, c.IdxT(i)))
	}
	return conn.meter.Charge(r.Name, site.serial, r.Cost(arguments, int(c.DataChunkGetSize(chunk))))
}
