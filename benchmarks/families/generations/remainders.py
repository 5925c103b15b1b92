"""Where the patched algorithms that gain less than tenfold spend their time, by a line profile."""

_ALGORITHMS_BY_REMAINDER = {
    "its own formula, and `torch.rand`": "CLPSO CSO DMSPSOEL FSPSO SLPSOGS SLPSOUS",
    "its own selections among whole populations": "CoDE",
    "a Python loop over the points": "SaDE MOEAD MOEADAWA MOEADDYTS MOEAD_DRA MOEAURAW KnEA",
    "a loop that adds one point at a time": "AGEMOEA SSCEA VaEA",
    "a loop that removes one point at a time": "MaOEACSS PESA2",
    "a loop over the fronts": "GWASFGA LSMOF WASFGA",
    "its own matrix of indicators, and a loop": "BCE_IBEA IBEA PREA Two_Arch2",
    "its own matrix of dominance": "eMOEA GrEA SPEAR TSNSGAII",
    "its own matrix of angles": "MOEADDU NSGAII_SDR TELSO",
    "its own matrix of distances": "MOEAD_DCWV",
    "sorts of a whole matrix": "CMOEA_MS CoMMEA EFRRR NSBiDiCo",
    "scalarising and replacing neighbours": "BCEMOEAD MOEAD_PaS MOEADDE MOEADFRRMAB TensorMOEAD",
}
REMAINDERS = {
    name: remainder
    for remainder, names in _ALGORITHMS_BY_REMAINDER.items()
    for name in names.split()
}
