package scenario

func fetchScenarios() []Scenario { return nil }
