package conn

const CrowdedFor = crowdedFor
