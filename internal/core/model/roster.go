package model

// The files that a member's cell keeps current under $BELAY_FILES.
const (
	HostsFile   = "hosts"
	MembersFile = "members.json"
)

// Roster is the content of MembersFile.
type Roster struct {
	App       string `json:"app"`
	Instances int32  `json:"instances"`
	// Members lists those that have been placed.
	Members   []Peer  `json:"members"`
	Companion *Roster `json:"companion,omitempty"`
}

// Peer is a member as its peers know it.
type Peer struct {
	Index int32 `json:"index"`
	// Address is the host and port that it advertises. IP and Port are where it listens.
	Address    string           `json:"address"`
	IP         string           `json:"ip"`
	Port       int32            `json:"port"`
	ExtraPorts map[string]int32 `json:"extra_ports"`
}
