package scenario

func quotaScenarios() []Scenario { return nil }
