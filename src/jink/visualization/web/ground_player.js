// Plays the scene of a car.

startPlayer(createGroundScene);
