package scenario

var kafkaWorkloads []workload
