package bbs

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"code.cloudfoundry.org/bbs/models"
)

// filler gives each field of the client's own types a value of its own, so that the test misses no field and
// notices two that are swapped.
type filler struct{ n int }

func filled[T any](f *filler) *T {
	value := new(T)
	f.fill(reflect.ValueOf(value).Elem())
	return value
}

func (f *filler) fill(v reflect.Value) {
	f.n++
	switch v.Kind() {
	case reflect.String:
		v.SetString(fmt.Sprint("text", f.n))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int32, reflect.Int64:
		v.SetInt(int64(f.n))
	case reflect.Uint32, reflect.Uint64:
		v.SetUint(uint64(f.n))
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		f.fill(v.Index(0))
	case reflect.Pointer:
		if v.Type() == reflect.TypeFor[*models.Action]() {
			v.Set(reflect.ValueOf(models.WrapAction(filled[models.RunAction](f))))
			return
		}
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
		f.makeValid(v.Addr().Interface())
	default: // Maps and oneofs are left to makeValid.
	}
}

// makeValid sets the fields that not just any value will do for.
func (f *filler) makeValid(message any) {
	tags := map[string]*models.MetricTagValue{
		"source_id": {Static: "source"},
		"index":     {Dynamic: models.MetricTagDynamicValueIndex},
	}
	egress := []*models.SecurityGroupRule{
		{
			Protocol:     "tcp",
			Destinations: []string{"127.0.0.0/8"},
			Ports:        []uint32{80, 443},
			Log:          true,
			Annotations:  []string{"web"},
		},
		{Protocol: "udp", Destinations: []string{"127.0.0.1"}, PortRange: &models.PortRange{Start: 1, End: 2}},
		{Protocol: "icmp", Destinations: []string{"::1"}, IcmpInfo: &models.ICMPInfo{Type: -1, Code: 3}},
	}
	switch m := message.(type) {
	case *models.DesiredLRP:
		m.RootFs, m.Action, m.EgressRules, m.MetricTags, m.MetricsGuid = rootFS, f.everyAction(), egress, tags, "source"
		m.Instances, m.UpdateStrategy, m.Routes = 2, models.DesiredLRP_UpdateStrategyRecreate,
			routes(`[{"hostnames":["a.test"],"port":1}]`)
		(*m.Routes)["other"] = new(json.RawMessage(`{"a":[1]}`))
		m.DeprecatedStartTimeoutS = 0 // Diego does not keep it either.
	case *models.TaskDefinition:
		m.RootFs, m.Action, m.EgressRules, m.MetricTags = rootFS, f.everyAction(), egress, tags
		m.CompletionCallbackUrl = "http://127.0.0.1:1/never"
	case *models.DownloadAction:
		m.ChecksumAlgorithm = "md5"
	case *models.CachedDependency:
		m.ChecksumAlgorithm = "sha1"
	case *models.ImageLayer:
		m.LayerType, m.MediaType, m.DigestAlgorithm = models.LayerTypeExclusive, models.MediaTypeZip,
			models.DigestAlgorithmSha256
	case *models.VolumeMount:
		m.Mode = "rw"
	case *models.Network:
		m.Properties = map[string]string{"group": "a"}
	case *models.ResourceLimits:
		m.SetNofile(0)
		m.SetNproc(7)
	case *models.CheckDefinition:
		m.Checks[0].HttpCheck, m.ReadinessChecks[0].TcpCheck = nil, nil
	}
}

func (f *filler) everyAction() *models.Action {
	return models.WrapAction(models.Serial(
		filled[models.DownloadAction](f), filled[models.UploadAction](f), filled[models.RunAction](f),
		filled[models.TimeoutAction](f), filled[models.EmitProgressAction](f), filled[models.TryAction](f),
		filled[models.ParallelAction](f), filled[models.SerialAction](f), filled[models.CodependentAction](f),
	))
}

func TestAnLRPReadsBackWhole(t *testing.T) {
	s := newSite(t)
	events := s.watch(s.client.SubscribeToInstanceEvents)
	sent := filled[models.DesiredLRP](&filler{})
	sent.Annotation = "not UTF-8: \xff"
	must(t, s.client.DesireLRP(log, trace, sent))
	refused(t, "desiring it again", s.client.DesireLRP(log, trace, sent), models.Error_ResourceExists)

	got, err := s.client.DesiredLRPByProcessGuid(log, trace, sent.ProcessGuid)
	must(t, err)
	sent.ModificationTag = got.ModificationTag
	equal(t, "the LRP", got, sent)
	seen := events.await("its creation", func(e models.Event) bool {
		return e.EventType() == models.EventTypeDesiredLRPCreated
	})
	equal(t, "the event's LRP", seen[len(seen)-1].(*models.DesiredLRPCreatedEvent).DesiredLrp, sent)
	scheduling, err := s.client.DesiredLRPSchedulingInfoByProcessGuid(log, trace, sent.ProcessGuid)
	must(t, err)
	equal(t, "the scheduling info", *scheduling, sent.DesiredLRPSchedulingInfo())
	routing, err := s.client.DesiredLRPRoutingInfos(log, trace, models.DesiredLRPFilter{})
	must(t, err)
	equal(t, "the routing info", routing, []*models.DesiredLRP{new(sent.DesiredLRPRoutingInfo())})
}

func TestATaskReadsBackWhole(t *testing.T) {
	s := newSite(t)
	sent := filled[models.TaskDefinition](&filler{})
	sent.Annotation = "not UTF-8: \xff"
	must(t, s.client.DesireTask(log, trace, "job", domain, sent))
	got, err := s.client.TaskByGuid(log, trace, "job")
	must(t, err)
	equal(t, "the definition", got.TaskDefinition, sent)
	equal(t, "the state", got.State, models.Task_Pending)
}

func TestReportsThatAreNotUTF8AreAccepted(t *testing.T) {
	s := newSite(t)
	definition := &models.TaskDefinition{RootFs: rootFS, Action: models.WrapAction(s.shell("true"))}
	must(t, s.client.DesireTask(log, trace, "job", domain, definition))
	must(t, s.client.RejectTask(log, trace, "job", "full\xff"))
	_, err := s.client.StartTask(log, trace, "job", "external")
	must(t, err)
	must(t, s.client.CompleteTask(log, trace, "job", "external", true, "broken\xff", "half\xff"))
	task := s.completed("job")
	if !strings.HasPrefix(task.RejectionReason, "full") || !strings.HasPrefix(task.FailureReason, "broken") ||
		!strings.HasPrefix(task.Result, "half") {
		t.Errorf("the task is %v", task)
	}

	lrp, _ := s.web(1)
	must(t, s.client.DesireLRP(log, trace, lrp))
	key, holder := models.NewActualLRPKey("web", 0, domain), models.NewActualLRPInstanceKey("theirs", "external")
	must(t, s.client.FailActualLRP(log, trace, &key, "full\xff"))
	s.Run("ps", "web")
	must(t, s.client.ClaimActualLRP(log, trace, &key, &holder))
	must(t, s.client.CrashActualLRP(log, trace, &key, &holder, "broken\xff"))
	s.Run("status", "web")
	all := s.actuals("web")
	if !slices.ContainsFunc(all, func(a *models.ActualLRP) bool { return strings.HasPrefix(a.CrashReason, "broken") }) {
		t.Errorf("the records are %v", all)
	}
}
