package scenario

var flightWorkloads []workload
