"""The combining rules, one to a file. Importing a rule here registers it."""

from hedgerow.ensemble.rules.auto import Auto as Auto
from hedgerow.ensemble.rules.bma import BMA as BMA
from hedgerow.ensemble.rules.boa import BOA as BOA
from hedgerow.ensemble.rules.dorm_plus import DORMPlus as DORMPlus
from hedgerow.ensemble.rules.fixed import Fixed as Fixed
from hedgerow.ensemble.rules.fixed_share import FixedShare as FixedShare
from hedgerow.ensemble.rules.follow_the_leader import FollowTheLeader as FollowTheLeader
from hedgerow.ensemble.rules.hedge import Hedge as Hedge
from hedgerow.ensemble.rules.learn_alpha import LearnAlpha as LearnAlpha
from hedgerow.ensemble.rules.mean import Mean as Mean
from hedgerow.ensemble.rules.median import Median as Median
from hedgerow.ensemble.rules.mlewa import MLewa as MLewa
from hedgerow.ensemble.rules.mlpol import MLpol as MLpol
from hedgerow.ensemble.rules.mlprod import MLprod as MLprod
from hedgerow.ensemble.rules.ogd import OGD as OGD
from hedgerow.ensemble.rules.ridge import Ridge as Ridge
from hedgerow.ensemble.rules.stacking import Stacking as Stacking
from hedgerow.ensemble.rules.weighted_majority import WeightedMajority as WeightedMajority
