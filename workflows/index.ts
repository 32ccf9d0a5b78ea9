export { collector } from './collector';
export { observer } from './observer';
