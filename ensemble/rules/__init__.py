"""The combining rules, one to a file. Importing a rule here registers it."""

from hedgerow.ensemble.rules.auto import Auto as Auto
from hedgerow.ensemble.rules.bma import BMA as BMA
from hedgerow.ensemble.rules.boa import BOA as BOA
from hedgerow.ensemble.rules.fixed import Fixed as Fixed
from hedgerow.ensemble.rules.fixed_share import FixedShare as FixedShare
from hedgerow.ensemble.rules.follow_the_leader import FollowTheLeader as FollowTheLeader
from hedgerow.ensemble.rules.hedge import Hedge as Hedge
from hedgerow.ensemble.rules.mean import Mean as Mean
from hedgerow.ensemble.rules.median import Median as Median
from hedgerow.ensemble.rules.mlpol import MLpol as MLpol
