package main

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/siltdb/silt/internal/batch"
	"github.com/siltdb/silt/internal/decode/golang"
	"github.com/siltdb/silt/internal/workload"
)

// eventsAt makes the i'th of a run of batches that follow each other in time.
func eventsAt(i, rows int) *workload.Events {
	return workload.Generate(uint64(i), rows, workload.Start.Add(time.Duration(i*rows)*workload.Gap), workload.Gap)
}

// The workload's strings are plain ASCII, which Go, JSON and line protocol quote alike.

func asJSON(e *workload.Events) (body []byte, _ error) {
	for i, t := range e.Time {
		body = fmt.Appendf(body, `{"ts":"%s","host":%q,"region":%q,"status":%d,"path":%q,"trace_id":%q,"latency":%v,"message":%q}`+"\n",
			t.Format("2006-01-02T15:04:05.000000Z"), e.Host[i], e.Region[i], e.Status[i], e.Path[i], e.TraceID[i], e.Latency[i], e.Message[i])
	}
	return body, nil
}

func asLineProtocol(e *workload.Events) (body []byte, _ error) {
	for i, t := range e.Time {
		body = fmt.Appendf(body, "events,host=%s,region=%s status=%di,path=%q,trace_id=%q,latency=%v,message=%q %d\n",
			e.Host[i], e.Region[i], e.Status[i], e.Path[i], e.TraceID[i], e.Latency[i], e.Message[i], t.UnixNano())
	}
	return body, nil
}

func asRecord(e *workload.Events) (arrow.RecordBatch, error) {
	s, err := golang.Schema(workload.Fields())
	if err != nil {
		return nil, err
	}
	source, err := golang.Columns(s, workload.Columns(), e.Data())
	if err != nil {
		return nil, err
	}
	return batch.Take(source, batch.Rows{End: source.Len()})
}

func asArrow(e *workload.Events) ([]byte, error) {
	rec, err := asRecord(e)
	if err != nil {
		return nil, err
	}
	var body bytes.Buffer
	w := ipc.NewWriter(&body, ipc.WithSchema(rec.Schema()))
	err = errors.Join(w.Write(rec), w.Close())
	return body.Bytes(), err
}
