package solr

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/compiled"
)

// ensembleKind is what a provided ZooKeeper's app is called in listings. No manifest has it.
const ensembleKind = "ZookeeperCluster"

const defaultServers = 3

const fixedCount = "new ZooKeeper servers could elect a leader that has none of the data, " +
	"and fewer could lose their quorum; move to a new SolrCloud instead"

// ensemble is the settings of a provided ZooKeeper.
type ensemble struct {
	Servers int32 `yaml:"-"`
	Runtime `yaml:",inline"`
	Process `yaml:",inline"`
	Storage storage `yaml:"storage,omitempty"`
	// Config holds lines of zoo.cfg.
	Config map[string]string `yaml:"config,omitempty"`
}

func (c cloud) compileEnsemble() *model.Manifest {
	e := c.Ensemble
	e.Runtime = c.Runtime
	if e.Storage == "" && (!c.ephemeral() || c.KeepVolumes) {
		e.Storage = retainStorage
	}
	spec := e.spec(e.Runtime)
	spec.Command = command(ZooKeeperStart, e.softwareFlags()...)
	spec.Ready = probe(ZooKeeperReady)
	spec.Env = e.Env
	spec.ExtraPorts = []string{QuorumPort, ElectionPort}
	spec.Files = map[string]*model.File{ZooKeeperConfig: {Content: e.config()}}
	spec.Stateful = &model.Stateful{
		StopOrder:     command(ZooKeeperStopOrder),
		MayStop:       command(ZooKeeperMayStop, e.softwareFlags()...),
		RemoveVolumes: e.Storage != retainStorage,
		Origin:        ensembleKind,
		Source:        compiled.Source(e),
		FixedCount:    fixedCount,
		PartOf:        c.Name,
	}
	e.useImage(spec)
	return &model.Manifest{Name: c.Name + "-zookeeper", Instances: new(cmp.Or(e.Servers, defaultServers)), Spec: spec}
}

func (e ensemble) config() string {
	settings := map[string]string{
		"tickTime":                  "2000",
		"initLimit":                 "10",
		"syncLimit":                 "5",
		"autopurge.snapRetainCount": "3",
		"autopurge.purgeInterval":   "1",
		// Its default of 60 is for each address, which all the nodes on a cell share.
		"maxClientCnxns": "0",
	}
	maps.Copy(settings, e.Config)
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		text.WriteString(key + "=" + model.Escape(strings.ReplaceAll(settings[key], `\`, `\\`)) + "\n")
	}
	return text.String()
}
